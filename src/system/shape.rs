//! Describes how a type is encoded, for the tests that pin what crosses from one build of ortak to another.
//!
//! Postcard's bytes say nothing of their type, so a reader with other fields or variants misreads them in silence.
//! The description is made by deserializing the type from made-up values, and noting what it asks for. That is done
//! again until every variant of every enum has been taken. The type must not contain itself.

use std::collections::BTreeMap;

use serde::de::value::{Error, U32Deserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

/// Where a part lies in the whole: the number of the field or variant at each level.
type Position = Vec<usize>;

/// One line for each part of the type, indented by its depth. The names of types are left out, since they are not encoded.
pub fn of<T: DeserializeOwned>(title: &str) -> String {
    let mut walk = Walk { due: vec![Position::new()], ..Walk::default() };
    while let Some(goal) = walk.due.pop() {
        walk.goal = goal;
        if let Err(error) = T::deserialize(Part { walk: &mut walk, position: Position::new(), name: title }) {
            panic!("{title} can't be made from the made-up values: {error}");
        }
    }
    let mut text = String::new();
    for (position, line) in walk.lines {
        text += &format!("{}{line}\n", "  ".repeat(position.len()));
    }
    text
}

#[derive(Default)]
struct Walk {
    lines: BTreeMap<Position, String>,
    /// The variant that this pass is to reach. Off the way to it, an enum takes its first variant.
    goal: Position,
    /// The variants that have yet to be reached.
    due: Vec<Position>,
}

/// One part of the type, as the source that it is deserialized from.
struct Part<'a> {
    walk: &'a mut Walk,
    position: Position,
    /// This is the name of its field or variant, or empty.
    name: &'a str,
}

impl<'a> Part<'a> {
    /// Notes what kind of value the part is. Says whether the part is new.
    fn note(&mut self, kind: &str) -> bool {
        let line = if self.name.is_empty() { kind.to_owned() } else { format!("{}: {kind}", self.name) };
        self.walk.lines.insert(self.position.clone(), line).is_none()
    }

    fn inner<'b>(&'b mut self, index: usize, name: &'b str) -> Part<'b> {
        Part { walk: self.walk, position: [&self.position[..], &[index]].concat(), name }
    }

    fn with_parts(mut self, kind: &str, count: usize, names: &'static [&'static str]) -> Parts<'a> {
        self.note(kind);
        Parts { whole: self, names, next: 0, count }
    }
}

macro_rules! plain_values {
    ($($method:ident: $kind:literal, $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
            self.note($kind);
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> serde::Deserializer<'de> for Part<'_> {
    type Error = Error;

    plain_values! {
        deserialize_bool: "bool", visit_bool(true);
        deserialize_i8: "i8", visit_i8(1);
        deserialize_i16: "i16", visit_i16(1);
        deserialize_i32: "i32", visit_i32(1);
        deserialize_i64: "i64", visit_i64(1);
        deserialize_u8: "u8", visit_u8(b'a');
        deserialize_u16: "u16", visit_u16(1);
        deserialize_u32: "u32", visit_u32(1);
        deserialize_u64: "u64", visit_u64(1);
        deserialize_f32: "f32", visit_f32(1.0);
        deserialize_f64: "f64", visit_f64(1.0);
        deserialize_char: "char", visit_char('a');
        deserialize_str: "text", visit_str("a");
        deserialize_string: "text", visit_str("a");
        deserialize_bytes: "bytes", visit_bytes(b"a");
        deserialize_byte_buf: "bytes", visit_bytes(b"a");
        deserialize_unit: "nothing", visit_unit();
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(serde::de::Error::custom("postcard can't read a value whose type isn't known beforehand"))
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        self.note("option");
        visitor.visit_some(self.inner(0, ""))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.with_parts("list", 1, &[]))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.with_parts("map", 2, &["key", "value"]))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.with_parts("fields", count, &[]))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self.with_parts("fields", names.len(), names))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.note("one of") {
            for index in 1..names.len() {
                let position = self.inner(index, "").position;
                self.walk.due.push(position);
            }
        }
        let index = match self.walk.goal.strip_prefix(&self.position[..]) {
            Some([index, ..]) => *index,
            _ => 0,
        };
        visitor.visit_enum(Variant { part: self.inner(index, names[index]), index })
    }
}

/// The fields of a part, or the one item of a list, or the one entry of a map.
struct Parts<'a> {
    whole: Part<'a>,
    names: &'static [&'static str],
    next: usize,
    count: usize,
}

impl Parts<'_> {
    fn take(&mut self) -> Part<'_> {
        let index = self.next;
        self.next += 1;
        self.whole.inner(index, self.names.get(index).unwrap_or(&""))
    }
}

impl<'de> SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.next == self.count {
            return Ok(None);
        }
        seed.deserialize(self.take()).map(Some)
    }
}

impl<'de> MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.take())
    }
}

struct Variant<'a> {
    part: Part<'a>,
    index: usize,
}

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Part<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Part<'a>), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.index as u32))?, self.part))
    }
}

impl<'de> VariantAccess<'de> for Part<'_> {
    type Error = Error;

    fn unit_variant(mut self) -> Result<(), Error> {
        self.note("nothing");
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value, Error> {
        serde::Deserializer::deserialize_tuple(self, count, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        serde::Deserializer::deserialize_struct(self, "", names, visitor)
    }
}

#[test]
fn every_variant_is_described_however_deep_it_lies() {
    let expected = "\
whole: fields
  list
    one of
      Ok: bool
      Err: one of
        Ok: text
        Err: option
          i64
  map
    key: u8
    value: nothing
";
    assert_eq!(of::<(Vec<Result<bool, Result<String, Option<i64>>>>, BTreeMap<u8, ()>)>("whole"), expected);
}
