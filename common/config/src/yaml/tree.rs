//! A YAML file without its types, with the position of every key and list item.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::{Error, Location, NonFiniteFloatPolicy, Spanned};

pub enum Node {
    Null,
    Boolean,
    /// `None` unless it is whole and not negative.
    Number(Option<u64>),
    Text(String),
    List(Vec<Child>),
    Map(Vec<Child>),
}

pub struct Child {
    /// Its key, or its index in a list.
    pub name: String,
    pub at: Location,
    pub node: Node,
}

impl Node {
    pub fn read(text: &str) -> Result<Self, Error> {
        let mut options = super::parser::options();
        // `.inf` is a wrong value for its key, and no flaw in the YAML.
        options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
        serde_saphyr::from_str_with_options(text, options)
    }

    pub fn children(&self) -> &[Child] {
        match self {
            Self::List(children) | Self::Map(children) => children,
            _ => &[],
        }
    }

    pub fn child(&self, name: &str) -> Option<&Child> {
        self.children().iter().find(|child| child.name == name)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The path of the child called `name`, such as `rules[0]`. `own` is this node's path.
    pub fn key_of(&self, own: &str, name: &str) -> String {
        match self {
            Self::List(_) => format!("{own}[{name}]"),
            _ if own.is_empty() => name.to_owned(),
            _ => format!("{own}.{name}"),
        }
    }

    /// Where the path `wanted` stands in the file, or else its nearest parent. `own` is this node's path.
    pub fn find(&self, own: &str, wanted: &str) -> Option<Location> {
        self.children().iter().rev().find_map(|child| {
            let key = self.key_of(own, &child.name);
            let rest = wanted.strip_prefix(&key)?;
            let is_parent = rest.is_empty() || rest.starts_with(['.', '[']);
            is_parent.then(|| child.node.find(&key, wanted).unwrap_or(child.at))
        })
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Node, E> {
        Ok(Node::Boolean)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Node, E> {
        Ok(Node::Number(number.try_into().ok()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        Ok(Node::Number(Some(number)))
    }

    fn visit_i128<E: de::Error>(self, _: i128) -> Result<Node, E> {
        Ok(Node::Number(None))
    }

    fn visit_u128<E: de::Error>(self, _: u128) -> Result<Node, E> {
        Ok(Node::Number(None))
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Node, E> {
        Ok(Node::Number(None))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            children.push(Child { name: children.len().to_string(), at: item.referenced, node: item.value });
        }
        Ok(Node::List(children))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Node>()? {
            children.push(Child { name: key.value, at: key.referenced, node });
        }
        Ok(Node::Map(children))
    }
}
