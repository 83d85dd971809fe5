//! The formats of saved fits. docs/models.md describes them, and every later release must read them.

use super::linear::{Fit, Link};
use super::network::{Activation, Layers, NetworkFit};
use crate::base::prelude::*;
use crate::base::{Evidence, Solution, Stop};
use core::fmt;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const VERSION: u32 = 2;

const DAMAGED: &str = "the fit is damaged: its parts do not agree; fit the model again";

const LINKS: [(&str, Link); 4] = [
    ("identity", Link::Identity),
    ("logit", Link::Logit),
    ("log", Link::Log),
    ("softmax", Link::Softmax),
];

const STOPS: [(&str, Stop); 11] = [
    ("stationary", Stop::Stationary),
    ("tolerance", Stop::Tolerance),
    ("target", Stop::Target),
    ("max_iterations", Stop::MaxIterations),
    ("max_epochs", Stop::MaxEpochs),
    ("max_evaluations", Stop::MaxEvaluations),
    ("max_time", Stop::MaxTime),
    ("patience", Stop::Patience),
    ("plateau", Stop::Plateau),
    ("observer", Stop::Observer),
    ("failed", Stop::Failed),
];

const ACTIVATIONS: [(&str, Activation); 2] =
    [("relu", Activation::Relu), ("tanh", Activation::Tanh)];

/// Defines the record in which a fit is saved. The order of its fields is part of the format.
///
/// A format that is not self-describing stores no field count, so only `version` tells whether the fields that
/// version 2 appended follow. A derived `Deserialize` would read past the end of a version 1 record.
macro_rules! define_record {
    (
        $Record:ident for $Fit:ident { $($field:ident: $Type:ty,)+ }
        since_version_2 { $($appended:ident: $AppendedType:ty,)+ }
    ) => {
        #[derive(Serialize, Deserialize)]
        struct $Record {
            version: u32,
            $($field: $Type,)+
            $(#[serde(default)] $appended: $AppendedType,)+
        }

        impl<'de, T: Scalar> Deserialize<'de> for $Fit<T> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct RecordVisitor;

                impl<'de> Visitor<'de> for RecordVisitor {
                    type Value = $Record;

                    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                        formatter.write_str(concat!("a saved ", stringify!($Fit)))
                    }

                    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<$Record, A::Error> {
                        let record = $Record::deserialize(MapAccessDeserializer::new(map))?;
                        check_version(record.version).map(|()| record)
                    }

                    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<$Record, A::Error> {
                        let version = read_field(&mut fields, "version")?;
                        check_version(version)?;
                        Ok($Record {
                            version,
                            $($field: read_field(&mut fields, stringify!($field))?,)+
                            $($appended: match version {
                                1 => Default::default(),
                                _ => read_field(&mut fields, stringify!($appended))?,
                            },)+
                        })
                    }
                }

                let names = &["version", $(stringify!($field),)+ $(stringify!($appended),)+];
                let record = deserializer.deserialize_struct(stringify!($Record), names, RecordVisitor)?;
                record.into_fit().ok_or_else(|| de::Error::custom(DAMAGED))
            }
        }
    };
}

define_record! {
    SavedFit for Fit {
        link: String,
        weights: Vec<Parameter>,
        intercepts: Vec<Parameter>,
        x: Vec<Parameter>,
        value: Magnitude,
        gradient_norm: Magnitude,
        iterations: u64,
        evaluations: u64,
        stop: String,
        evidence: Option<SavedEvidence>,
    }
    since_version_2 {
        method: String,
        fixed_variables: Vec<usize>,
    }
}

define_record! {
    SavedNetwork for NetworkFit {
        link: String,
        activation: String,
        widths: Vec<usize>,
        centres: Vec<Parameter>,
        scales: Vec<Parameter>,
        target: (Parameter, Parameter),
        x: Vec<Parameter>,
        value: Magnitude,
        gradient_norm: Magnitude,
        iterations: u64,
        evaluations: u64,
        stop: String,
        evidence: Option<SavedEvidence>,
    }
    since_version_2 {
        method: String,
    }
}

/// Builds a record from the given fields of the model and those of `$solution`.
macro_rules! create_record {
    ($solution:expr, $Record:ident { $($field:ident: $value:expr,)+ }) => {
        $Record {
            version: VERSION,
            $($field: $value,)+
            x: to_parameters(&$solution.x),
            value: Number($solution.value.as_f64()),
            gradient_norm: Number($solution.gradient_norm.as_f64()),
            iterations: $solution.iterations,
            evaluations: $solution.evaluations,
            stop: find_name(&STOPS, $solution.stop),
            evidence: $solution.evidence.as_ref().map(save_evidence),
            method: $solution.method.clone(),
        }
    };
}

/// The `Solution` in `$record`. Returns `None` from the enclosing function if it is invalid.
macro_rules! load_solution {
    ($record:expr) => {
        Solution {
            x: narrow_parameters(&$record.x)?,
            value: T::from_f64($record.value.0),
            gradient_norm: T::from_f64($record.gradient_norm.0),
            iterations: $record.iterations,
            evaluations: $record.evaluations,
            constraints: None,
            method: $record.method,
            stop: find_value(&STOPS, &$record.stop)?,
            evidence: $record.evidence.map(load_evidence),
        }
    };
}

/// The fields of [`Evidence`], in order.
type SavedEvidence = (Magnitude, Magnitude, Magnitude, usize);

fn save_evidence(evidence: &Evidence) -> SavedEvidence {
    let &Evidence { distance, reduction, noise, flat_directions } = evidence;
    (Number(distance), Number(reduction), Number(noise), flat_directions)
}

fn load_evidence(saved: SavedEvidence) -> Evidence {
    let (Number(distance), Number(reduction), Number(noise), flat_directions) = saved;
    Evidence { distance, reduction, noise, flat_directions }
}

fn check_version<E: de::Error>(version: u32) -> Result<(), E> {
    match version {
        1..=VERSION => Ok(()),
        _ => Err(E::custom(format!(
            "the fit has format version {version}, but this release reads 1 to {VERSION}; open it with a later thalweg"
        ))),
    }
}

fn read_field<'de, V: Deserialize<'de>, A: SeqAccess<'de>>(
    fields: &mut A,
    name: &'static str,
) -> Result<V, A::Error> {
    fields.next_element()?.ok_or_else(|| de::Error::missing_field(name))
}

fn find_name<V: PartialEq>(table: &[(&str, V)], value: V) -> String {
    table.iter().filter(|entry| entry.1 == value).map(|entry| entry.0).collect()
}

fn find_value<V: Copy>(table: &[(&str, V)], name: &str) -> Option<V> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// A float that every format can hold. JSON has no literal for one that is not finite, so a
/// human-readable format stores it as the string `inf`, `-inf` or `NaN`.
///
/// Earlier releases left such a value to the format, and serde_json wrote `null`. That loads as
/// infinity if `NULL_IS_INFINITE`, and otherwise as NaN.
#[derive(Clone, Copy)]
struct Number<const NULL_IS_INFINITE: bool>(f64);

/// A loss, a norm or a distance, which stops being finite by overflowing upwards.
type Magnitude = Number<true>;

/// A number of the model, whose sign a `null` does not tell.
type Parameter = Number<false>;

impl<const NULL_IS_INFINITE: bool> Serialize for Number<NULL_IS_INFINITE> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() && !self.0.is_finite() {
            true => serializer.collect_str(&self.0),
            false => serializer.serialize_f64(self.0),
        }
    }
}

impl<'de, const NULL_IS_INFINITE: bool> Deserialize<'de> for Number<NULL_IS_INFINITE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return f64::deserialize(deserializer).map(Self);
        }
        let null_value = if NULL_IS_INFINITE { f64::INFINITY } else { f64::NAN };
        deserializer.deserialize_any(NumberVisitor { null_value }).map(Self)
    }
}

struct NumberVisitor {
    null_value: f64,
}

impl<'de> Visitor<'de> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number, or the string inf, -inf or NaN")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_unit<E>(self) -> Result<f64, E> {
        Ok(self.null_value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }

    /// Under its feature `arbitrary_precision`, serde_json presents a number as a map with one string.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<f64, A::Error> {
        match map.next_entry::<IgnoredAny, String>()? {
            Some((_, text)) => self.visit_str(&text),
            None => Err(de::Error::invalid_type(Unexpected::Map, &self)),
        }
    }
}

fn to_parameters<T: Scalar>(values: &[T]) -> Vec<Parameter> {
    values.iter().map(|value| Number(value.as_f64())).collect()
}

/// `None` if a finite value overflows `T`.
fn narrow_parameters<T: Scalar>(values: &[Parameter]) -> Option<Vec<T>> {
    let narrow = |&Number(value): &Parameter| {
        Some(T::from_f64(value)).filter(|narrowed| narrowed.is_finite() == value.is_finite())
    };
    values.iter().map(narrow).collect()
}

impl<T: Scalar> Serialize for Fit<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = create_record!(
            self.solution,
            SavedFit {
                link: find_name(&LINKS, self.link),
                weights: to_parameters(&self.weights),
                intercepts: to_parameters(self.intercepts()),
                fixed_variables: self.fixed_variables.clone(),
            }
        );
        record.serialize(serializer)
    }
}

impl SavedFit {
    /// `None` if the fields are inconsistent.
    fn into_fit<T: Scalar>(self) -> Option<Fit<T>> {
        let link = find_value(&LINKS, &self.link)?;
        let has_classes = self.intercepts.len() > 1;
        let is_consistent = has_classes == (link == Link::Softmax)
            && self.weights.len().is_multiple_of(self.intercepts.len())
            && self.fixed_variables.iter().all(|&index| index < self.x.len());
        if !is_consistent {
            return None;
        }
        let mut class_intercepts = narrow_parameters(&self.intercepts)?;
        let intercept = if has_classes { T::zero() } else { class_intercepts.pop()? };
        Some(Fit {
            weights: narrow_parameters(&self.weights)?,
            intercept,
            solution: load_solution!(self),
            class_intercepts,
            link,
            fixed_variables: self.fixed_variables,
        })
    }
}

impl<T: Scalar> Serialize for NetworkFit<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = create_record!(
            self.solution,
            SavedNetwork {
                link: find_name(&LINKS, self.link),
                activation: find_name(&ACTIVATIONS, self.layers.activation),
                widths: self.layers.widths.clone(),
                centres: to_parameters(&self.centres),
                scales: to_parameters(&self.scales),
                target: (Number(self.target_centre), Number(self.target_unit)),
            }
        );
        record.serialize(serializer)
    }
}

impl SavedNetwork {
    /// `None` if the fields are inconsistent.
    fn into_fit<T: Scalar>(self) -> Option<NetworkFit<T>> {
        let [input_count, .., output_count] = self.widths[..] else { return None };
        let activation = find_value(&ACTIVATIONS, &self.activation)?;
        let layers = Layers { widths: self.widths, activation };
        let link = if output_count > 1 { Link::Softmax } else { Link::Identity };
        let is_consistent = find_value(&LINKS, &self.link)? == link
            && !layers.widths.contains(&0)
            && self.centres.len() == input_count
            && self.scales.len() == input_count
            && self.x.len() == layers.variable_count();
        if !is_consistent {
            return None;
        }
        let (Number(target_centre), Number(target_unit)) = self.target;
        Some(NetworkFit {
            solution: load_solution!(self),
            layers,
            centres: narrow_parameters(&self.centres)?,
            scales: narrow_parameters(&self.scales)?,
            target_centre,
            target_unit,
            link,
        })
    }
}
