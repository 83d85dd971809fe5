//! An update rule of your own: quasi-hyperbolic momentum (Ma and Yarats, 2019).

use thalweg::{Applied, Error, Optimizer, Step, UpdateRule, minimize};

/// Steps along a mix of the gradient and its running mean.
struct QuasiHyperbolic {
    beta: f64,
    mix: f64,
}

impl UpdateRule for QuasiHyperbolic {
    fn name(&self) -> &str {
        "quasi-hyperbolic"
    }

    fn buffers(&self) -> usize {
        1
    }

    fn update(&self, step: Step) -> Applied {
        let (beta, mix, rate) = (self.beta, self.mix, step.rate());
        step.apply(move |x, g, [mean]| {
            *mean = beta * *mean + (1.0 - beta) * g;
            x - rate * ((1.0 - mix) * g + mix * *mean)
        })
    }
}

fn main() -> Result<(), Error> {
    let bowl = |x: &[f64]| (x[0] - 3.0).powi(2) + 10.0 * (x[1] + 1.0).powi(2);
    let optimizer = Optimizer::new(QuasiHyperbolic { beta: 0.9, mix: 0.7 }, 0.1).clip(5.0);
    println!("{}", minimize(bowl, [0.0, 0.0], optimizer)?);
    Ok(())
}
