//! A `with`, read as its JSON Schema asks.
//!
//! A general validator would not do: the schema decides what each scalar is, a template fits
//! anywhere, and every problem needs a span. This knows the keywords that schemars writes.

use std::mem;

use serde_json::Value;

use super::Reader;
use super::values::{secret_name, untyped};
use crate::secret;
use crate::workflow::connection::SECRET_KEYS;
use crate::workflow::problem::Problems;
use crate::workflow::shape::{Shape, to_text};
use crate::workflow::task::Place;
use crate::workflow::template::{is_template, reads_variables};
use crate::workflow::yaml::{Kind, Map, Node};
use crate::workflow::{Params, Span};

pub(super) type Templates = Vec<(Place, Node)>;

pub(super) struct Settings<'s, 'a> {
    reader: &'s mut Reader<'a>,
    /// Where the templates that are found go.
    templates: &'s mut Templates,
    /// A connection can have secrets, and its templates see only variables.
    is_connection: bool,
    /// The plugin's scripts get their values from its `params`, as SQL does.
    takes_params: bool,
    path: Vec<String>,
}

impl<'s, 'a> Settings<'s, 'a> {
    pub fn of_task(reader: &'s mut Reader<'a>, templates: &'s mut Templates) -> Self {
        Self { reader, templates, is_connection: false, takes_params: false, path: Vec::new() }
    }

    pub fn of_connection(reader: &'s mut Reader<'a>, templates: &'s mut Templates) -> Self {
        Self { is_connection: true, ..Self::of_task(reader, templates) }
    }

    /// `None` if the map does not fit, which has then been reported.
    pub fn read(&mut self, map: &Map, span: Span, schema: &Value) -> Option<Params> {
        let properties = schema["properties"].as_object();
        let required = array(&schema["required"]);
        self.takes_params |= schema["properties"].get("params").is_some();
        // A key that the plugin would ignore is a mistake, even if its schema does not say so.
        let others = schema.get("additionalProperties").unwrap_or(&Value::Null);
        let open = match others {
            Value::Null => properties.is_none() || !alternatives(schema).is_empty(),
            _ => *others != false,
        };

        let mut settings = Params::new();
        let mut fits = true;
        for (key, entry) in map {
            let value = match schema["properties"].get(&**key) {
                Some(_) if entry.value.is_null() && !required.iter().any(|name| *name == **key) => {
                    continue;
                }
                Some(_) if entry.value.is_null() => {
                    self.reader.missing(key, entry.key_span);
                    None
                }
                Some(schema) => self.below(key, &entry.value, schema),
                None if open => self.below(key, &entry.value, others),
                None => {
                    let known = properties.into_iter().flat_map(Params::keys).map(String::as_str);
                    let connection =
                        (!self.is_connection && self.path.is_empty()).then_some("connection");
                    let known = known.chain(connection);
                    self.reader.problems.unknown(entry.key_span, "setting", key, known);
                    None
                }
            };
            fits &= value.is_some();
            settings.extend(value.map(|value| (key.to_string(), value)));
        }
        for key in required.iter().filter_map(Value::as_str).filter(|key| !map.contains_key(*key)) {
            self.reader.missing(key, span);
            fits = false;
        }
        fits.then_some(settings)
    }

    fn below(&mut self, step: &str, node: &Node, schema: &Value) -> Option<Value> {
        self.path.push(step.to_owned());
        let value = self.value(node, schema);
        self.path.pop();
        value
    }

    fn value(&mut self, node: &Node, schema: &Value) -> Option<Value> {
        if self.is_connection && matches!(shape(schema), Shape::Text | Shape::Any) {
            if let Some(name) = secret_name(node) {
                return self.reader.name(name).map(|name| secret::reference(&name));
            }
            self.warn_of_plain_secret(node);
        }
        if schema["x-script"] == true {
            let help = if self.takes_params {
                "put the template in `with.params`, and write `:name` here with no quotes"
            } else {
                "use \"$PARAM_<NAME>\", or set a variable to the template under `env`"
            };
            self.reader.warn_of_template(node, "a script", help);
            // JSON can spell out a line end that bash would choke on.
            return self.reader.text(node).map(|script| script.replace("\r\n", "\n").into());
        }
        if let Some(text) = node.scalar().filter(|text| is_template(text)) {
            if !self.is_connection || reads_variables(text) {
                let place = Place::With { path: self.path.clone(), shape: shape(schema) };
                self.templates.push((place, node.clone()));
                return Some(text.into());
            }
            self.reader.warn_of_template(
                node,
                "a setting without `vars`",
                "a connection sees only `vars`",
            );
        }
        if let Some(choices) = choices(schema) {
            let names: Vec<_> = choices.iter().copied().map(to_text).collect();
            let choices: Vec<_> = names.iter().map(String::as_str).zip(choices).collect();
            return self.reader.choice(node, &choices).cloned();
        }
        match alternatives(schema).as_slice() {
            [] => self.typed(node, schema),
            _ if schema.get("properties").is_some() => self.typed(node, schema),
            [only] => self.value(node, only),
            several => self.first_fit(node, several),
        }
    }

    fn warn_of_plain_secret(&mut self, node: &Node) {
        let key = self.path.last().map(|key| key.to_ascii_lowercase()).unwrap_or_default();
        if SECRET_KEYS.contains(&&*key) && node.scalar().is_some_and(|text| !text.is_empty()) {
            let message = format!("this {key} is stored as plain text");
            let help = "write `{secret: NAME}`, and give the value to `remora secret set NAME`";
            self.reader.problems.warning(node.span, message, help);
        }
    }

    fn typed(&mut self, node: &Node, schema: &Value) -> Option<Value> {
        let types = types(schema);
        let allows = |name| types.is_empty() || types.contains(&name);
        let value = match &node.kind {
            Kind::Broken => return None,
            Kind::Map(map) if allows("object") => {
                return self.read(map, node.span, schema).map(Value::Object);
            }
            Kind::List(items) if allows("array") => return self.list(items, schema),
            Kind::Scalar { .. } if types.is_empty() => Some(self.untyped(node)),
            // With a space or a comma in it, the writer may have meant one item or several.
            Kind::Scalar { text, .. } if types == ["array"] && !text.contains([' ', ',']) => {
                return self.list(std::slice::from_ref(node), schema);
            }
            Kind::Scalar { text, .. } => {
                let value = if types.len() > 1 { untyped(node) } else { Value::from(&**text) };
                let mut shapes: Vec<_> =
                    types.iter().filter_map(|name| scalar_shape(name)).collect();
                // Any scalar fits as text, so text is tried last unless the scalar was quoted.
                shapes.sort_by_key(|shape| (*shape == Shape::Text) != value.is_string());
                shapes.iter().find_map(|shape| shape.convert(Value::from(&**text)).ok())
            }
            _ => None,
        };
        let Some(value) = value else {
            let shape = shape(schema);
            self.reader.mismatch(node, shape.name(), example(&shape));
            return None;
        };
        self.check_range(node, &value, schema).then_some(value)
    }

    /// `19.90` may be a price or a version, and a JSON body can have either.
    fn untyped(&mut self, node: &Node) -> Value {
        let value = untyped(node);
        if let (Kind::Scalar { text, plain: true }, true) = (&node.kind, value.is_string())
            && let Ok(number) = text.parse::<serde_json::Number>()
        {
            let message = format!("{text} is passed on as text");
            let help = format!("write {number} for the number, or put the text in quotes");
            self.reader.problems.warning(node.span, message, help);
        }
        value
    }

    fn list(&mut self, items: &[Node], schema: &Value) -> Option<Value> {
        let values: Vec<_> = (items.iter().enumerate())
            .map(|(index, item)| self.below(&index.to_string(), item, &schema["items"]))
            .collect();
        values.into_iter().collect()
    }

    fn check_range(&mut self, node: &Node, value: &Value, schema: &Value) -> bool {
        let (minimum, maximum) = (&schema["minimum"], &schema["maximum"]);
        let expected = match value.as_f64() {
            Some(number) if minimum.as_f64().is_some_and(|bound| number < bound) => {
                format!("at least {minimum}")
            }
            Some(number) if maximum.as_f64().is_some_and(|bound| number > bound) => {
                format!("at most {maximum}")
            }
            _ => return true,
        };
        self.reader.mismatch(node, &expected, &format!("write a number that is {expected}"));
        false
    }

    /// If no alternative fits, the problems reported are those of the one that has fewest.
    fn first_fit(&mut self, node: &Node, alternatives: &[&Value]) -> Option<Value> {
        let problems = mem::take(&mut self.reader.problems);
        let templates_found = self.templates.len();
        let nearest = alternatives.iter().min_by_key(|schema| {
            let fits = self.value(node, schema).is_some();
            self.templates.truncate(templates_found);
            (!fits, Problems::finish(mem::take(&mut self.reader.problems)).len())
        });
        self.reader.problems = problems;
        self.value(node, nearest?)
    }
}

fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The types that a schema allows, other than null. Empty means all.
fn types(schema: &Value) -> Vec<&str> {
    let listed = array(&schema["type"]).iter().chain([&schema["type"]]);
    listed.filter_map(Value::as_str).filter(|name| *name != "null").collect()
}

/// The alternatives of `oneOf` and `anyOf`, other than null.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let all = array(&schema["oneOf"]).iter().chain(array(&schema["anyOf"]));
    all.filter(|alternative| alternative["type"] != "null").collect()
}

/// The values that a schema allows, if it lists them all.
fn choices(schema: &Value) -> Option<Vec<&Value>> {
    let listed: Vec<_> = match (schema.get("const"), schema.get("enum")) {
        (Some(only), _) => vec![only],
        (_, Some(listed)) => array(listed).iter().filter(|choice| !choice.is_null()).collect(),
        _ => alternatives(schema).into_iter().map(choices).collect::<Option<Vec<_>>>()?.concat(),
    };
    (!listed.is_empty()).then_some(listed)
}

/// What a template in this place must be filled with.
fn shape(schema: &Value) -> Shape {
    match types(schema).as_slice() {
        [] => {
            let mut shapes: Vec<_> = alternatives(schema).into_iter().map(shape).collect();
            shapes.dedup();
            <[Shape; 1]>::try_from(shapes).map_or(Shape::Any, |[only]| only)
        }
        ["array"] => Shape::List(Box::new(shape(&schema["items"]))),
        ["object"] if schema.get("properties").is_some() => Shape::Map(Box::new(Shape::Any)),
        ["object"] => Shape::Map(Box::new(shape(&schema["additionalProperties"]))),
        [name] => scalar_shape(name).unwrap_or(Shape::Any),
        _ => Shape::Any,
    }
}

fn scalar_shape(r#type: &str) -> Option<Shape> {
    match r#type {
        "string" => Some(Shape::Text),
        "boolean" => Some(Shape::Boolean),
        "integer" => Some(Shape::Integer),
        "number" => Some(Shape::Number),
        _ => None,
    }
}

fn example(shape: &Shape) -> &'static str {
    match shape {
        Shape::Any | Shape::Text => "if this is meant as text, put it in quotes",
        Shape::Boolean => "write `true` or `false`",
        Shape::Integer | Shape::Number => "write it in digits, with no unit and no leading zero",
        Shape::List(_) => "write it as `[a, b]`",
        Shape::Map(_) => "write it as `{key: value}`",
    }
}
