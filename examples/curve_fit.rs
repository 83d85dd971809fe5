//! A curve with error bars: a cup of tea cooling towards room temperature.

#[cfg(feature = "plot")]
mod pictures;

use thalweg::{BoxError, Optimizer, models::Curve};

const MINUTES: [f64; 8] = [0.0, 2.0, 5.0, 10.0, 15.0, 25.0, 40.0, 60.0];
const DEGREES: [f64; 8] = [90.2, 83.1, 74.8, 63.0, 53.4, 41.0, 30.2, 24.5];

fn main() -> Result<(), BoxError> {
    // The room's temperature, the tea's excess over it, and the time constant.
    let cooling = Curve::new(|p, t: f64| p[0] + p[1] * (-t / p[2]).exp(), &MINUTES, &DEGREES)?;
    // The thermometer is good to 0.3 degrees, and the tea only cools.
    let cooling = cooling.sigma(&[0.3; 8])?;
    let fit = cooling.fit([1.0, 1.0, 1.0], Optimizer::auto().bound(2, 0.1..))?;
    println!("{fit}\n\n{}\n", fit.covariance()?);

    let (degrees, error) = cooling.predict(&fit, 90.0)?;
    println!("after 90 minutes: {degrees:.1} ± {error:.1} degrees");

    #[cfg(feature = "plot")]
    pictures::save("curve_fit", thalweg::plot::fitted_curve(&cooling, &fit)?)?;
    Ok(())
}
