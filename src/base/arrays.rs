//! State as named, typed arrays. A checkpoint holds these, so any struct can change without a new
//! file format. docs/checkpoints.md lists the names.
#![cfg_attr(not(feature = "serde"), allow(dead_code, reason = "only checkpoints store state"))]

use crate::base::prelude::*;
use alloc::borrow::Cow;

/// The order of the variants is part of the file format.
#[derive(Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Array<'a> {
    U64(Cow<'a, [u64]>),
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    Text(Cow<'a, str>),
}

impl Array<'_> {
    fn to_borrowed(&self) -> Array<'_> {
        match self {
            Self::U64(values) => Array::U64(Cow::Borrowed(values)),
            Self::F32(values) => Array::F32(Cow::Borrowed(values)),
            Self::F64(values) => Array::F64(Cow::Borrowed(values)),
            Self::Text(text) => Array::Text(Cow::Borrowed(text)),
        }
    }
}

/// The arrays of a checkpoint, to which a [`Solver`](crate::Solver) adds its state. They hold `f32`, `f64` or `u64`.
///
/// ```
/// use thalweg::NamedArrays;
///
/// let direction = vec![1.0, -2.0];
/// let mut arrays = NamedArrays::default();
/// arrays.push("direction", &direction);
/// arrays.push("restarts", vec![3_u64]);
/// assert_eq!(arrays.values("direction"), Some(&direction[..]));
/// assert_eq!(arrays.values::<f64>("restarts"), None);
/// ```
#[derive(Debug, Default)]
pub struct NamedArrays<'a>(pub(crate) Vec<(String, Array<'a>)>);

impl<'a> NamedArrays<'a> {
    /// Adds an array, which may be borrowed or owned.
    pub fn push<V: Element>(&mut self, name: &str, values: impl Into<Cow<'a, [V]>>) {
        self.0.push((name.into(), V::wrap(values.into())));
    }

    /// The first array of this name, if it has this element type.
    pub fn values<V: Element>(&self, name: &str) -> Option<&[V]> {
        V::unwrap(self.get(name)?)
    }

    /// Adds all of `arrays`, with `prefix` before each name.
    pub(crate) fn append_with_prefix(&mut self, prefix: &str, arrays: Self) {
        self.0.extend(arrays.0.into_iter().map(|(name, array)| (format!("{prefix}{name}"), array)));
    }

    /// The arrays whose names start with `prefix`, without it.
    pub(crate) fn select_prefix(&self, prefix: &str) -> NamedArrays<'_> {
        let selected = self.0.iter().filter_map(|(name, array)| {
            Some((name.strip_prefix(prefix)?.into(), array.to_borrowed()))
        });
        NamedArrays(selected.collect())
    }

    pub(crate) fn push_text(&mut self, name: &str, text: impl Into<Cow<'a, str>>) {
        self.0.push((name.into(), Array::Text(text.into())));
    }

    /// A name that repeats gives the rows of a matrix.
    pub(crate) fn rows(&self, name: &str) -> impl Iterator<Item = &Array<'a>> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, array)| array)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Array<'a>> {
        self.rows(name).next()
    }

    /// Whether there is an array `name`, or one whose name starts with `name` and a dot.
    pub(crate) fn has(&self, name: &str) -> bool {
        let mut rests = self.0.iter().filter_map(|(key, _)| key.strip_prefix(name));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// A type that an [`Array`] can hold.
pub trait Element: Copy + 'static {
    fn wrap(values: Cow<'_, [Self]>) -> Array<'_>;

    fn unwrap<'a>(array: &'a Array<'_>) -> Option<&'a [Self]>;
}

/// State that can be written to [`NamedArrays`], and read back into a value that was built afresh.
pub(crate) trait Stored {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>);

    /// A number that is missing keeps its default. `None` if a vector is missing, or if anything
    /// has the wrong type or length.
    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()>;
}

macro_rules! elements {
    ($($Number:ty: $Variant:ident),+) => {$(
        impl Element for $Number {
            fn wrap(values: Cow<'_, [Self]>) -> Array<'_> {
                Array::$Variant(values)
            }

            fn unwrap<'a>(array: &'a Array<'_>) -> Option<&'a [Self]> {
                if let Array::$Variant(values) = array { Some(values) } else { None }
            }
        }
    )+};
}

elements!(u64: U64, f32: F32, f64: F64);

impl<V: Element> Stored for V {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>) {
        to.push(name, core::slice::from_ref(self));
    }

    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()> {
        match from.get(name) {
            None => Some(()),
            // No count gets this far, and one that did could overflow.
            Some(Array::U64(counts)) if counts.iter().any(|&count| count >> 62 > 0) => None,
            Some(_) => core::slice::from_mut(self).load(name, from),
        }
    }
}

impl<V: Element> Stored for [V] {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>) {
        to.push(name, self);
    }

    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()> {
        let values = from.values(name).filter(|values| values.len() == self.len())?;
        self.copy_from_slice(values);
        Some(())
    }
}

impl Stored for bool {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>) {
        to.push(name, vec![u64::from(*self)]);
    }

    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()> {
        let mut flag = u64::from(*self);
        flag.load(name, from).map(|()| *self = flag != 0)
    }
}

impl<S: Stored + Default> Stored for Option<S> {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>) {
        self.iter().for_each(|state| state.save(name, to));
    }

    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()> {
        if from.has(name) { self.get_or_insert_default().load(name, from) } else { Some(()) }
    }
}

/// The name of a field within the struct stored as `outer`. Either may be empty.
pub(crate) fn field_name(outer: &str, field: &str) -> String {
    [outer, field].join(if outer.is_empty() || field.is_empty() { "" } else { "." })
}

/// Implements [`Stored`] for a struct, from each stored field's name. After `if` comes a test that
/// a loaded value must pass.
macro_rules! stored {
    ($Type:ident $(<$($lifetime:lifetime,)? $T:ident>)? { $($name:literal: $field:tt),+ $(,)? } $(if $is_sound:expr)?) => {
        impl$(<$T: Scalar>)? $crate::base::Stored for $Type$(<$($lifetime,)? $T>)? {
            fn save<'a>(&'a self, name: &str, to: &mut $crate::base::NamedArrays<'a>) {
                $(self.$field.save(&$crate::base::field_name(name, $name), to);)+
            }

            fn load(&mut self, name: &str, from: &$crate::base::NamedArrays<'_>) -> Option<()> {
                $(self.$field.load(&$crate::base::field_name(name, $name), from)?;)+
                $($is_sound(self).then_some(())?;)?
                Some(())
            }
        }
    };
}
pub(crate) use stored;

/// Implements [`Stored`] for an enum, from each variant's text.
macro_rules! stored_as_text {
    ($Type:ident { $($text:literal: $Variant:ident $(($inner:path))?),+ $(,)? }) => {
        impl $crate::base::Stored for $Type {
            fn save<'a>(&'a self, name: &str, to: &mut $crate::base::NamedArrays<'a>) {
                to.push_text(name, match self { $(Self::$Variant $(($inner))? => $text,)+ });
            }

            fn load(&mut self, name: &str, from: &$crate::base::NamedArrays<'_>) -> Option<()> {
                match from.get(name) {
                    $(Some($crate::base::Array::Text(text)) if text == $text => {
                        *self = Self::$Variant $(($inner))?;
                    })+
                    Some(_) => return None,
                    None => {}
                }
                Some(())
            }
        }
    };
}
pub(crate) use stored_as_text;
