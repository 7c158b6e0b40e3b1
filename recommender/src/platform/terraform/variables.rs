//! Finds the value that each variable of a module really has.

use std::{collections::BTreeMap, env};

use hcl_edit::expr::{Expression, ObjectKey};

use super::{
    expression::Scope,
    json,
    module::{Declaration, Module},
    sources::{Source, is_variable_file},
    template::whole_file,
    value::{Kind, Value},
};

/// What a module is given from outside.
#[derive(Default)]
pub(super) struct Arguments {
    pub(super) values: BTreeMap<String, Value>,
    /// A clause that says why any variable without a value here may still be given one.
    pub(super) doubt: Option<String>,
}

/// Returns whether Terraform reads a file of variables without being told to.
fn is_automatic(source: &Source) -> bool {
    let name = source.file_name();
    let name = name.trim_end_matches(".json");
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}

/// The files of variables that may concern a root module.
pub(super) struct VariableFiles<'a> {
    /// The files that Terraform reads by itself, in the order of their precedence.
    pub(super) automatic: Vec<&'a Source>,
    /// The other files that the user has given.
    pub(super) named: Vec<&'a Source>,
    optional: Vec<&'a Source>,
}

impl<'a> VariableFiles<'a> {
    pub(super) fn of(module: &Module<'a>) -> Self {
        let sources = module.sources;
        // A file belongs to the nearest module above it, and to any module if there is none.
        let is_own = |source: &&Source| {
            let owner = source
                .folder()
                .ancestors()
                .find(|it| !sources.module_files(it).is_empty());
            owner.is_none_or(|owner| owner == module.folder)
        };
        let files = sources
            .all()
            .filter(|it| is_variable_file(&it.path))
            .filter(is_own);
        let (mut automatic, others): (Vec<_>, Vec<_>) =
            files.partition(|it| is_automatic(it) && it.folder() == module.folder);
        automatic.sort_by_key(|it| (!it.file_name().starts_with("terraform.tfvars"), &it.path));
        let (optional, named) = others.into_iter().partition(|it| it.file.is_support);
        Self {
            automatic,
            named,
            optional,
        }
    }
}

/// Returns the number of a variable's `validation` blocks whose condition is known to be false.
pub(super) fn failed_validations(module: &Module<'_>, declaration: &Declaration<'_>) -> usize {
    let conditions = declaration.nested_expressions("validation", "condition");
    conditions
        .filter(|(file, it)| module.scope(*file).evaluate(it).truth() == Some(false))
        .count()
}

/// Returns the values that a root module gets, by Terraform's order of precedence.
pub(super) fn of_root(module: &Module<'_>) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    for name in module.variable_names() {
        if let Ok(text) = env::var(format!("TF_VAR_{name}")) {
            let is_collection = text.starts_with(['[', '{']);
            let unknown = || Value::unknown(&format!("TF_VAR_{name} sets it"));
            values.insert(
                name.to_owned(),
                if is_collection {
                    unknown()
                } else {
                    Value::text(&text)
                },
            );
        }
    }
    let files = VariableFiles::of(module);
    for source in files.automatic.iter().chain(&files.named) {
        values.extend(assignments(module, source));
    }
    // Any of the other files may be passed with `-var-file`, unless the user has named those that are.
    if files.named.is_empty() && files.automatic.iter().all(|source| source.file.is_support) {
        for source in files.optional {
            for (name, _) in assignments(module, source) {
                let file = &source.file.name;
                let reason = format!(
                    "{file} sets var.{name} if it is passed with -var-file; give the .tfvars file that you use"
                );
                values.insert(name, Value::unknown(&reason));
            }
        }
    }
    values
}

fn assignments(module: &Module<'_>, source: &Source) -> Vec<(String, Value)> {
    let scope = module.scope(source.file.id);
    match source.file.document.hcl() {
        Some(body) => body
            .attributes()
            .map(|it| (it.key.as_str().to_owned(), scope.evaluate_member(&it.value)))
            .collect(),
        None => {
            let elements = json::decode(&whole_file(source))
                .elements()
                .unwrap_or_default();
            elements
                .into_iter()
                .map(|(name, value)| (name.partial_text(), value))
                .collect()
        }
    }
}

/// Returns the value of a declared variable, converted to its type.
pub(super) fn resolve(
    module: &Module<'_>,
    name: &str,
    declaration: &Declaration<'_>,
    arguments: &Arguments,
) -> Value {
    let is_nullable = module
        .attribute(declaration, "nullable")
        .is_none_or(|it| it.truth() != Some(false));
    let given = arguments
        .values
        .get(name)
        .filter(|value| is_nullable || !matches!(value.kind, Kind::Null));
    let value = match (given, &arguments.doubt) {
        (Some(value), _) => value.clone(),
        (None, Some(doubt)) => Value::unknown(doubt),
        (None, None) => module.attribute(declaration, "default").unwrap_or_else(|| {
            Value::unknown(&format!(
                "var.{name} has no value in these files; give the .tfvars file that sets it"
            ))
        }),
    };
    match declaration.expression("type") {
        Some((file, constraint)) => convert(&module.scope(file), value, constraint),
        None => value,
    }
}

/// Converts a value to a type, which also fills in the defaults of optional attributes.
fn convert(scope: &Scope<'_>, value: Value, constraint: &Expression) -> Value {
    let call = match constraint {
        Expression::Variable(name) if name.as_str() == "string" => return value.stringified(),
        Expression::Variable(name) if name.as_str() == "number" => return value.numeric(),
        Expression::Variable(name) if name.as_str() == "bool" => {
            return value
                .truth()
                .map_or(value.clone(), |truth| value.with_kind(Kind::Bool(truth)));
        }
        Expression::FuncCall(call) => call,
        _ => return value,
    };
    let Some(inner) = call.args.get(0) else {
        return value;
    };
    let converted = match (call.name.name.as_str(), &value.kind, inner) {
        ("optional", Kind::Null, _) => {
            return call.args.get(1).map_or(value, |default| {
                convert(scope, scope.evaluate(default), inner)
            });
        }
        ("optional", ..) => return convert(scope, value, inner),
        ("set", Kind::List(items), _) => {
            let list = Value::list(items.iter().map(|item| convert(scope, item.clone(), inner)));
            return value.with_kind(list.kind).to_set().unwrap_or(value);
        }
        ("list", Kind::List(items), _) => {
            Value::list(items.iter().map(|item| convert(scope, item.clone(), inner)))
        }
        ("map", Kind::Object(entries), _) => Value::object(
            entries
                .iter()
                .map(|(key, item)| (key.clone(), convert(scope, item.clone(), inner))),
        ),
        ("object", Kind::Object(_), Expression::Object(attributes)) => {
            let mut entries = Vec::new();
            for (key, attribute) in attributes.iter() {
                let name = match key {
                    ObjectKey::Ident(name) => name.as_str(),
                    ObjectKey::Expression(name) => name.as_str().unwrap_or_default(),
                };
                let given = value.entry(name).cloned().unwrap_or(Kind::Null.into());
                entries.push((name, convert(scope, given, attribute.expr())));
            }
            Value::object(entries)
        }
        _ => return value,
    };
    scope
        .module
        .budget
        .spend(|| value.with_kind(converted.kind))
}
