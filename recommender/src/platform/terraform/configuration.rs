//! Evaluates a root module with all the modules that it calls. The result is its Batch resources,
//! and a record of everything that each literal is used for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    batch::{self, Declared},
    budget::Budget,
    module::{Instance, Module},
    sources::{Source, Sources, called_folders, is_configuration, local_folder},
    uses::Uses,
    value::{Span, Value},
    variables::{self, Arguments},
};
use crate::{document::Problem, platform::FileId};

const MAX_MODULE_DEPTH: usize = 16;

/// A job, an environment or a queue, in the form that its platform's own API takes.
pub(super) struct Resource {
    pub(super) declared: Declared,
    /// The block that declares it.
    pub(super) span: Span,
    /// The file of the root module through which the resource was reached.
    pub(super) entry_file: FileId,
    pub(super) may_repeat: bool,
    pub(super) region: Option<String>,
}

#[derive(Default)]
pub(super) struct Configuration {
    pub(super) resources: Vec<Resource>,
    pub(super) uses: Uses,
    /// The default of each variable, with the variable's name.
    pub(super) defaults: Vec<(Span, String)>,
    /// The folders of the modules that are called from these files.
    pub(super) called: BTreeSet<PathBuf>,
    /// For each of those, the name of a file elsewhere that calls it too.
    pub(super) other_callers: BTreeMap<PathBuf, String>,
}

/// What a module inherits from the call that leads to it.
#[derive(Clone, Default)]
struct Call {
    depth: usize,
    entry_file: Option<FileId>,
    may_repeat: bool,
    aws_region: Option<String>,
}

impl Configuration {
    /// Evaluates the module of each given file, unless another of those modules calls it.
    pub(super) fn evaluate(sources: &Sources) -> Result<Self, (FileId, Problem)> {
        let given = sources
            .all()
            .filter(|it| !it.file.is_support && is_configuration(&it.path));
        let mut roots: BTreeMap<&Path, FileId> =
            given.map(|it| (it.folder(), it.file.id)).collect();
        let called = reachable(sources, roots.keys().copied());
        let first = roots
            .first_key_value()
            .map(|(&folder, &file)| (folder, file));
        roots.retain(|folder, _| !called.contains(*folder));
        // Modules that call each other in a circle have no root, so one of them has to serve.
        if roots.is_empty() {
            roots.extend(first);
        }

        let outside = sources
            .all()
            .filter(|it| !roots.contains_key(it.folder()) && !called.contains(it.folder()));
        let mut other_callers = BTreeMap::new();
        for source in outside {
            other_callers.extend(
                folders_called_by(source)
                    .into_iter()
                    .map(|folder| (folder, source.file.name.clone())),
            );
        }
        let mut configuration = Self {
            called,
            ..Self::default()
        };
        let budget = Budget::default();
        for (&root, &file) in &roots {
            let module = Module::new(sources, &budget, root, root.into(), String::new());
            let doubt = other_callers.remove(root).map(|caller| {
                format!("{caller} calls this module and may set its variables; give that folder")
            });
            let values = if doubt.is_some() {
                BTreeMap::new()
            } else {
                variables::of_root(&module)
            };
            module.arguments.get_or_init(|| Arguments { values, doubt });
            configuration.add_module(&module, &Call::default());
            if budget.is_exhausted() {
                let message = "this module's expressions are too large or too deeply nested to evaluate; \
                               give the output of `terraform show -json` in its place";
                return Err((file, Problem::new(message)));
            }
        }
        configuration.other_callers = other_callers;
        batch::link_submissions(&mut configuration.resources);
        Ok(configuration)
    }

    fn add_module(&mut self, module: &Module<'_>, call: &Call) {
        let provider = module.declaration(&["provider", "aws"]);
        let own_region = provider.and_then(|it| module.attribute(it, "region")?.known_text());
        let call = Call {
            aws_region: own_region.or(call.aws_region.clone()),
            ..call.clone()
        };
        for (name, declaration) in &module.declarations {
            let address = match name[..] {
                ["variable", variable] => {
                    let default = declaration.expression("default");
                    self.defaults.extend(
                        default.map(|(file, it)| (module.scope(file).span(it), variable.into())),
                    );
                    continue;
                }
                // A template counts where it is used, and a root's output changes nothing.
                ["data", "template_file", _] => continue,
                ["output", _] if call.depth == 0 => continue,
                ["resource", kind, label] => format!("{}{kind}.{label}", module.prefix),
                _ => format!("{}{}", module.prefix, name.join(".")),
            };
            for instance in module.instances(declaration) {
                let address = format!("{address}{}", instance.key);
                let call = Call {
                    entry_file: call.entry_file.or(Some(instance.span.file)),
                    may_repeat: call.may_repeat || instance.may_repeat,
                    ..call.clone()
                };
                let declared = match name[..] {
                    ["resource", kind, _] => {
                        Vec::from_iter(batch::resource(kind, &address, &instance.arguments))
                    }
                    ["module", _] if self.add_local_module(module, &address, &instance, &call) => {
                        continue;
                    }
                    ["module", _] => batch::module(&address, &instance.arguments),
                    _ => Vec::new(),
                };
                self.add_instance(&address, &instance, declared, &call);
            }
        }
    }

    fn add_instance(
        &mut self,
        address: &str,
        instance: &Instance,
        declared: Vec<Declared>,
        call: &Call,
    ) {
        if declared.is_empty() {
            self.uses.add(address, &instance.arguments);
        }
        for declared in declared {
            self.uses.add(&declared.address, &declared.value);
            let own_region = instance.arguments.get("region").and_then(Value::known_text);
            let aws_region = own_region
                .or(call.aws_region.clone())
                .filter(|_| declared.is_on_aws());
            self.resources.push(Resource {
                region: declared.region.clone().or(aws_region),
                span: declared
                    .value
                    .site
                    .filter(|site| instance.span.contains(*site))
                    .unwrap_or(instance.span),
                declared,
                entry_file: call.entry_file.unwrap_or(instance.span.file),
                may_repeat: call.may_repeat,
            });
        }
    }

    /// Evaluates the module that `instance` calls. Returns false if that module is not on this disk.
    fn add_local_module(
        &mut self,
        caller: &Module<'_>,
        address: &str,
        instance: &Instance,
        call: &Call,
    ) -> bool {
        let source = instance.arguments.get("source").and_then(Value::known_text);
        let Some(folder) = source.and_then(|source| local_folder(&source, &caller.folder)) else {
            return false;
        };
        let module = Module::new(
            caller.sources,
            caller.budget,
            caller.root,
            folder,
            format!("{address}."),
        );
        if module.declarations.is_empty()
            || call.depth >= MAX_MODULE_DEPTH
            || caller.budget.is_exhausted()
        {
            return false;
        }
        let arguments = instance.arguments.entries().unwrap_or_default().iter();
        module.arguments.get_or_init(|| Arguments {
            values: arguments
                .map(|(name, value)| (name.to_string(), value.clone()))
                .collect(),
            doubt: None,
        });
        let depth = call.depth + 1;
        self.add_module(
            &module,
            &Call {
                depth,
                ..call.clone()
            },
        );
        true
    }
}

fn folders_called_by(source: &Source) -> Vec<PathBuf> {
    let body = source.file.document.hcl();
    body.map(|body| called_folders(body, source.folder()))
        .unwrap_or_default()
}

/// Returns the folders of all the modules that those in `folders` call, directly or not.
fn reachable<'a>(sources: &Sources, folders: impl Iterator<Item = &'a Path>) -> BTreeSet<PathBuf> {
    let mut unvisited = Vec::from_iter(folders.map(Path::to_owned));
    let mut called = BTreeSet::new();
    while let Some(folder) = unvisited.pop() {
        for (source, _) in sources.module_files(&folder) {
            unvisited.extend(
                folders_called_by(source)
                    .into_iter()
                    .filter(|it| called.insert(it.clone())),
            );
        }
    }
    called
}
