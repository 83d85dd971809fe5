//! Reads format version 1 into named arrays. The layout here is frozen.
//!
//! That format is postcard's encoding of nested structs: their fields in order, with no names. An
//! option or an enum is a tag, and then its contents.

use super::wire::{self, Malformed};
use crate::base::prelude::*;
use crate::base::{Element, NamedArrays, field_name};
use serde::de::DeserializeOwned;

type Result<V> = core::result::Result<V, Malformed>;

pub(super) fn read<T: Scalar>(bytes: &[u8]) -> Result<NamedArrays<'static>> {
    let reader = Reader { bytes, arrays: NamedArrays::default() };
    if size_of::<T>() == size_of::<f32>() {
        reader.contents::<f32>()
    } else {
        reader.contents::<f64>()
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    arrays: NamedArrays<'static>,
}

trait Number: Element + DeserializeOwned {}
impl<V: Element + DeserializeOwned> Number for V {}

impl Reader<'_> {
    fn contents<T: Number>(mut self) -> Result<NamedArrays<'static>> {
        let (method, standardised): (String, bool) = self.take()?;
        self.arrays.push_text("method", method);
        self.numbers::<u64>("", &["variables", "rows"])?;
        let batch_size: Option<u64> = self.take()?;
        self.arrays.push("batch_size", Vec::from_iter(batch_size));
        self.numbers::<u64>("", &["seed"])?;
        self.vectors::<f64>("", &["lower", "upper", "l1"])?;
        let owner = self.tag(&[if standardised { "fit" } else { "minimize" }, "updater"])?;
        self.arrays.push_text("owner", owner);
        if owner == "updater" {
            self.rule::<T>()?
        } else {
            self.run::<T>()?
        }
        let is_auto = self.arrays.has("auto_rate") || self.arrays.has("batch_rate");
        self.arrays.push_text("rate_kind", if is_auto { "auto" } else { "given" });
        Ok(self.arrays)
    }

    fn run<T: Number>(&mut self) -> Result<()> {
        self.point::<T>("start", &["x"])?;
        self.point::<T>("", &["x", "gradient"])?;
        self.point::<T>("trial", &["x", "gradient"])?;
        self.point::<T>("best", &["x"])?;
        self.numbers::<u64>("best", &["is_current"])?;
        self.numbers::<T>("", &["least_norm", "peak_norm"])?;
        self.numbers::<u64>("", &["iterations", "epochs", "improved_at", "progressed_at"])?;
        let readers = [Self::descent::<T>, Self::stochastic::<T>, Self::quasi_newton::<T>];
        self.tag(&readers)?(self)?;
        let next = match self.tag(&["start", "review", "propose", "evaluate", "batch", "check"])? {
            "check" => {
                format!("check {}", self.tag(&["settled", "stalled", "exhausted", "tolerated"])?)
            }
            next => next.into(),
        };
        self.arrays.push_text("next", next);
        self.numbers::<u64>("", &["evaluations"])?;
        if self.take()? {
            self.point::<T>("scored", &["x"])?;
            self.numbers::<f64>("scored", &["score"])?;
            self.numbers::<u64>("scored", &["epoch", "latest_epoch"])?;
            self.numbers::<f64>("scored", &["latest_score"])?;
        }
        Ok(())
    }

    fn descent<T: Number>(&mut self) -> Result<()> {
        self.rule::<T>()?;
        self.numbers::<f64>("", &["rate"])?;
        if self.take()? {
            self.numbers::<f64>("auto_rate", &["rate", "growth"])?;
            self.numbers::<u64>("auto_rate", &["rejections"])?;
        }
        self.optional("", &["threshold"])?;
        self.numbers::<f64>("descent", &["curvature"])?;
        self.numbers::<u64>("descent", &["frozen"])
    }

    fn stochastic<T: Number>(&mut self) -> Result<()> {
        self.rule::<T>()?;
        self.numbers::<f64>("", &["rate"])?;
        self.numbers::<u64>("batches", &["position"])?;
        if self.take()? {
            self.numbers::<f64>("batch_rate", &["rate", "distance", "gradients"])?;
            self.optional("batch_rate", &["ceiling"])?;
            self.numbers::<u64>("batch_rate.window", &["epochs"])?;
            self.numbers::<f64>("batch_rate.window", &["reduction", "rises"])?;
            self.numbers::<u64>("batch_rate", &["futile_halvings"])?;
        }
        self.optional("", &["threshold"])?;
        if self.take()? {
            self.numbers::<u64>("batches", &["notable_at"])?;
            self.numbers::<f64>("batches", &["notable_loss"])?;
        }
        Ok(())
    }

    fn quasi_newton<T: Number>(&mut self) -> Result<()> {
        let readers = [Self::bfgs, Self::lbfgs::<T>];
        self.tag(&readers)?(self)?;
        self.vectors::<T>("", &["direction"])?;
        let origin = self.tag(&["restart", "memory", "advised", "jump"])?;
        self.arrays.push_text("direction.origin", origin);
        self.numbers::<f64>("search", &["step", "first_slope", "allowance", "breakpoint"])?;
        self.numbers::<f64>("search.short", &["step", "rise", "slope"])?;
        self.optional("search.long", &["step", "rise", "slope"])?;
        self.numbers::<u64>("search", &["trials"])?;
        self.numbers::<f64>("", &["noise", "threshold"])?;
        self.numbers::<u64>("stall", &["epoch"])?;
        self.numbers::<f64>("stall", &["value", "norm"])?;
        self.take::<u8>().map(|count| self.arrays.push("stall.count", vec![u64::from(count)]))
    }

    fn bfgs(&mut self) -> Result<()> {
        self.vectors::<f64>("bfgs", &["factor"])?;
        self.numbers::<u64>("bfgs", &["fresh"])
    }

    fn lbfgs<T: Number>(&mut self) -> Result<()> {
        let pairs: Vec<(Vec<T>, Vec<T>, f64)> = self.take()?;
        let count: usize = self.take()?;
        let (unused, mut products) = (pairs.len().saturating_sub(count), Vec::new());
        self.arrays.push("lbfgs.history", vec![pairs.len() as u64]);
        for (s, y, sy) in pairs.into_iter().skip(unused) {
            self.arrays.push("lbfgs.s", s);
            self.arrays.push("lbfgs.y", y);
            products.push(sy);
        }
        self.arrays.push("lbfgs.sy", products);
        self.numbers::<f64>("lbfgs", &["gamma"])?;
        self.vectors::<T>("lbfgs", &["diagonal"])?;
        self.numbers::<f64>("lbfgs", &["advantage"])
    }

    fn rule<T: Number>(&mut self) -> Result<()> {
        self.numbers::<u64>("rule", &["steps"])?;
        self.vectors::<T>("rule", &["buffers", "response"])
    }

    fn point<T: Number>(&mut self, name: &str, vectors: &[&str]) -> Result<()> {
        self.vectors::<T>(name, vectors)?;
        self.numbers::<T>(name, &["value", "norm"])
    }

    fn optional(&mut self, outer: &str, fields: &[&str]) -> Result<()> {
        if self.take()? { self.numbers::<f64>(outer, fields) } else { Ok(()) }
    }

    fn numbers<V: Number>(&mut self, outer: &str, fields: &[&str]) -> Result<()> {
        fields.iter().try_for_each(|field| {
            self.take::<V>().map(|value| self.arrays.push(&field_name(outer, field), vec![value]))
        })
    }

    fn vectors<V: Number>(&mut self, outer: &str, fields: &[&str]) -> Result<()> {
        fields.iter().try_for_each(|field| {
            self.take::<Vec<V>>().map(|values| self.arrays.push(&field_name(outer, field), values))
        })
    }

    fn tag<V: Copy>(&mut self, variants: &[V]) -> Result<V> {
        variants.get(self.take::<usize>()?).copied().ok_or(Malformed)
    }

    fn take<V: DeserializeOwned>(&mut self) -> Result<V> {
        wire::take(&mut self.bytes)
    }
}
