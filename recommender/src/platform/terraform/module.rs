//! One instance of a module: its variables, its locals, and the blocks that it declares.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    path::{Path, PathBuf},
    slice,
};

use hcl_edit::{
    expr::Expression,
    structure::{Block, Body, Structure},
};

use super::{
    budget::Budget,
    expression::{Scope, instance_key},
    sources::Sources,
    value::{Kind, Notation, Origin, Span, Value},
    variables::{self, Arguments},
};
use crate::platform::FileId;

/// No configuration has more copies of one resource than this.
const MAX_COUNT: f64 = 10_000.0;
/// These arguments and blocks tell Terraform how to manage a resource, and are no part of it.
const META_ARGUMENTS: [&str; 6] = [
    "count",
    "for_each",
    "depends_on",
    "lifecycle",
    "provider",
    "providers",
];

/// A block at the top of a module, followed by the blocks that override it.
pub(super) struct Declaration<'a>(Vec<(FileId, &'a Block)>);

impl<'a> Declaration<'a> {
    /// Iterates over an attribute of each nested block of one kind.
    pub(super) fn nested_expressions(
        &self,
        kind: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = (FileId, &'a Expression)> {
        self.0.iter().flat_map(move |&(file, block)| {
            let nested = block.body.get_blocks(kind);
            nested.filter_map(move |it| Some((file, &it.body.get_attribute(name)?.value)))
        })
    }

    pub(super) fn expression(&self, name: &str) -> Option<(FileId, &'a Expression)> {
        let mut layers = self.0.iter().rev();
        layers.find_map(|&(file, block)| Some((file, &block.body.get_attribute(name)?.value)))
    }
}

/// One copy of a block, as `count` or `for_each` makes it.
pub(super) struct Instance {
    /// The key in the instance's address, such as `["a"]`, which is empty for a single block.
    pub(super) key: String,
    pub(super) span: Span,
    pub(super) arguments: Value,
    /// Whether this one instance stands for an unknown number of them.
    pub(super) may_repeat: bool,
}

pub(super) struct Module<'a> {
    pub(super) sources: &'a Sources,
    pub(super) budget: &'a Budget,
    pub(super) folder: PathBuf,
    /// The folder of the root module, to which a relative path in an expression refers.
    pub(super) root: &'a Path,
    /// The start of each address in the module, such as `module.jobs.`.
    pub(super) prefix: String,
    /// The blocks, by their kind and their labels.
    pub(super) declarations: BTreeMap<Vec<&'a str>, Declaration<'a>>,
    locals: BTreeMap<&'a str, (FileId, &'a Expression)>,
    pub(super) arguments: OnceCell<Arguments>,
    /// The values that have been computed, by their names. `None` marks one that is being computed.
    computed: RefCell<BTreeMap<String, Option<Value>>>,
}

impl<'a> Module<'a> {
    pub(super) fn new(
        sources: &'a Sources,
        budget: &'a Budget,
        root: &'a Path,
        folder: PathBuf,
        prefix: String,
    ) -> Self {
        let mut declarations = BTreeMap::<_, Declaration<'_>>::new();
        let mut locals = BTreeMap::new();
        for (source, body) in sources.module_files(&folder) {
            let file = source.file.id;
            for block in body.blocks() {
                if block.has_ident("locals") {
                    locals.extend(
                        block
                            .body
                            .attributes()
                            .map(|it| (it.key.as_str(), (file, &it.value))),
                    );
                    continue;
                }
                let mut name = vec![block.ident.as_str()];
                name.extend(block.labels.iter().map(|label| label.as_str()));
                name.extend(
                    block
                        .body
                        .get_attribute("alias")
                        .and_then(|it| it.value.as_str())
                        .filter(|_| block.has_ident("provider")),
                );
                declarations
                    .entry(name)
                    .or_insert(Declaration(Vec::new()))
                    .0
                    .push((file, block));
            }
        }
        Self {
            sources,
            budget,
            folder,
            root,
            prefix,
            declarations,
            locals,
            arguments: OnceCell::new(),
            computed: RefCell::default(),
        }
    }

    pub(super) fn scope(&self, file: FileId) -> Scope<'_> {
        Scope {
            module: self,
            file,
            bindings: Vec::new(),
        }
    }

    pub(super) fn attribute(&self, declaration: &Declaration<'_>, name: &str) -> Option<Value> {
        let (file, expression) = declaration.expression(name)?;
        Some(self.scope(file).evaluate(expression))
    }

    pub(super) fn declaration(&self, name: &[&str]) -> Option<&Declaration<'_>> {
        let declarations: &BTreeMap<Vec<&str>, Declaration<'_>> = &self.declarations;
        let (_, found) = declarations
            .iter()
            .find(|(declared, _)| **declared == name)?;
        Some(found)
    }

    pub(super) fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.declarations.keys().filter_map(|name| match name[..] {
            ["variable", variable] => Some(variable),
            _ => None,
        })
    }

    /// Computes the value called `name` on first use.
    fn once(&self, name: String, compute: impl FnOnce() -> Option<Value>) -> Value {
        if let Some(known) = self.computed.borrow().get(&name) {
            return known
                .clone()
                .unwrap_or_else(|| Value::unknown(&format!("{name} refers to itself")));
        }
        self.computed.borrow_mut().insert(name.clone(), None);
        let value = compute()
            .unwrap_or_else(|| Value::unknown(&format!("{name} is not declared in these files")));
        self.computed.borrow_mut().insert(name, Some(value.clone()));
        value
    }

    pub(super) fn variable(&self, name: &str) -> Value {
        self.once(format!("var.{name}"), || {
            let declaration = self.declaration(&["variable", name])?;
            Some(variables::resolve(
                self,
                name,
                declaration,
                self.arguments.get()?,
            ))
        })
    }

    pub(super) fn local(&self, name: &str) -> Value {
        self.once(format!("local.{name}"), || {
            let &(file, expression) = self.locals.get(name)?;
            Some(self.scope(file).evaluate(expression))
        })
    }

    /// Returns what the data source `template_file` renders.
    pub(super) fn template_file(&self, label: &str) -> Value {
        self.once(format!("data.template_file.{label}"), || {
            let declaration = self.declaration(&["data", "template_file", label])?;
            let variables = self
                .attribute(declaration, "vars")
                .unwrap_or(Value::object::<&str>([]));
            let (file, template) = declaration.expression("template")?;
            let scope = self.scope(file);
            let call = template
                .as_func_call()
                .filter(|call| call.name.name.as_str() == "file");
            Some(match call.and_then(|call| call.args.get(0)) {
                Some(path) => scope.with_file(&scope.evaluate(path), |source| {
                    scope.template_file(source, &variables)
                }),
                None => Value::unknown_from(
                    "its template is not read with file()",
                    slice::from_ref(&variables),
                ),
            })
        })
    }

    /// Evaluates a block of which there is no copy now. Other values of the variables may switch it on.
    pub(super) fn unused_block(&self, declaration: &Declaration<'_>) -> Value {
        Value::list(
            declaration
                .0
                .iter()
                .map(|&(file, block)| self.scope(file).block(block)),
        )
    }

    /// Evaluates each copy of a block.
    pub(super) fn instances(&self, declaration: &Declaration<'_>) -> Vec<Instance> {
        let instance = |key: Option<&Value>, binding: Option<(&str, Value)>, may_repeat| {
            let mut layers = declaration.0.iter().map(|&(file, block)| {
                let mut scope = self.scope(file);
                scope
                    .bindings
                    .extend(binding.clone().map(|(name, value)| (name.into(), value)));
                (scope.span(block), scope.block(block))
            });
            let (span, mut arguments) = layers.next()?;
            for (_, overriding) in layers {
                let mut entries = BTreeMap::from_iter(arguments.entries()?.iter().cloned());
                entries.extend(overriding.entries()?.iter().cloned());
                arguments = arguments.with_kind(Value::object(entries).kind);
            }
            Some(Instance {
                key: key.map(instance_key).unwrap_or_default(),
                span,
                arguments,
                may_repeat,
            })
        };
        let instances = if let Some(collection) = self.attribute(declaration, "for_each") {
            let each = |key, value| Some(("each", Value::object([("key", key), ("value", value)])));
            match for_each_elements(&collection) {
                Ok(elements) => Vec::from_iter(
                    elements
                        .into_iter()
                        .map(|(key, value)| instance(Some(&key), each(key.clone(), value), false)),
                ),
                Err(unknown) => vec![instance(None, each(unknown.clone(), unknown), true)],
            }
        } else if let Some(count) = self.attribute(declaration, "count") {
            let bind = |index| Some(("count", Value::object([("index", index)])));
            match count.number().filter(|count| *count <= MAX_COUNT) {
                Some(count) => {
                    let indexes =
                        (0..count as u32).map(|index| Value::from(Kind::Number(index.into())));
                    indexes
                        .map(|index| instance(Some(&index), bind(index.clone()), false))
                        .collect()
                }
                None => {
                    // A count such as `enabled ? 1 : 0` only switches one resource on and off.
                    let is_switch = declaration
                        .expression("count")
                        .is_some_and(|(_, it)| is_switch(it));
                    vec![instance(
                        None,
                        bind(Value::unknown_from("its count is not known", &[count])),
                        !is_switch,
                    )]
                }
            }
        } else {
            vec![instance(None, None, false)]
        };
        instances.into_iter().flatten().collect()
    }
}

fn is_switch(count: &Expression) -> bool {
    let is_at_most_one = |it: &Expression| {
        it.as_number()
            .and_then(|number| number.as_u64())
            .is_some_and(|number| number <= 1)
    };
    count
        .as_conditional()
        .is_some_and(|it| is_at_most_one(&it.true_expr) && is_at_most_one(&it.false_expr))
}

/// Returns the key and the value of each copy. In a set, an item is its own key. The error is the
/// unknown value that stands for both if the collection is not known.
fn for_each_elements(collection: &Value) -> Result<Vec<(Value, Value)>, Value> {
    let unknown = || Value::unknown_from("its for_each is not known", slice::from_ref(collection));
    let elements = collection.elements().ok_or_else(unknown)?;
    if collection.items().is_none() {
        return Ok(elements);
    }
    Ok(elements
        .into_iter()
        .map(|(_, item)| (item.clone(), item))
        .collect())
}

impl Scope<'_> {
    /// Evaluates a block's body as an object. A nested block gives an object too, and several of one
    /// name give a list.
    fn block(&self, block: &Block) -> Value {
        self.module.budget.spend(|| {
            let ranges = Vec::from_iter(
                block
                    .body
                    .iter()
                    .map(|it: &Structure| self.span(it).range()),
            );
            let origin = Origin::new(self.span(block), Notation::Block).with_items(&ranges);
            let is_own = |name: &str| !META_ARGUMENTS.contains(&name);
            let attributes = block.body.attributes().filter(|it| is_own(it.key.as_str()));
            let mut entries = Vec::from_iter(
                attributes.map(|it| (it.key.as_str(), self.evaluate_member(&it.value))),
            );
            for (name, mut blocks) in self.nested_blocks(&block.body) {
                match blocks.len() {
                    _ if !is_own(name) => {}
                    0 => {}
                    1 => entries.push((name, blocks.remove(0))),
                    _ => entries.push((name, Value::list(blocks))),
                }
            }
            Value::object(entries)
                .written_at(origin)
                .used_at(self.span(block))
        })
    }

    fn nested_blocks<'b>(&self, body: &'b Body) -> BTreeMap<&'b str, Vec<Value>> {
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for block in body.blocks() {
            match (block.ident.as_str(), &block.labels[..]) {
                ("dynamic", [label]) => blocks
                    .entry(label.as_str())
                    .or_default()
                    .extend(self.dynamic_blocks(label.as_str(), &block.body)),
                (name, _) => blocks.entry(name).or_default().push(self.block(block)),
            }
        }
        blocks
    }

    fn dynamic_blocks(&self, label: &str, body: &Body) -> Vec<Value> {
        let (Some(for_each), Some(content)) = (
            body.get_attribute("for_each"),
            body.get_blocks("content").next(),
        ) else {
            return Vec::new();
        };
        let iterator = body
            .get_attribute("iterator")
            .and_then(|it| it.value.as_variable());
        let name = iterator.map_or(label, |name| name.as_str());
        let round = |(key, value)| {
            self.with(name, Value::object([("key", key), ("value", value)]))
                .block(content)
        };
        let collection = self.evaluate(&for_each.value);
        match collection.elements() {
            Some(elements) => elements.into_iter().map(round).collect(),
            None => {
                let unknown = Value::unknown_from("its for_each is not known", &[collection]);
                let block = round((unknown.clone(), unknown.clone()));
                vec![unknown.influenced_by(&[block])]
            }
        }
    }
}
