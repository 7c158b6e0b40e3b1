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
    sources::{Source, Sources, called_folders, is_configuration, is_unread_part, local_folder},
    uses::Uses,
    value::{Span, Value},
    variables::{self, Arguments, VariableFiles},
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
    /// The text of its `ignore_changes`, which is empty if it has none.
    pub(super) ignored: String,
}

#[derive(Default)]
pub(super) struct Configuration {
    pub(super) resources: Vec<Resource>,
    pub(super) uses: Uses,
    /// The default of each variable, with the variable's name.
    pub(super) defaults: Vec<(Span, String)>,
    /// The folders of the modules that are called from these files.
    pub(super) called: BTreeSet<PathBuf>,
    /// For a module that a file elsewhere calls too, or that has a part which is not read, a clause
    /// that says so.
    pub(super) doubts: BTreeMap<PathBuf, String>,
    /// The files that other deployments read too, although the user has named one deployment's own.
    pub(super) inherited_variables: BTreeSet<FileId>,
    /// The name of that deployment's file of variables.
    pub(super) deployment: Option<String>,
    pub(super) failed_validations: usize,
}

/// What a module inherits from the call that leads to it.
#[derive(Clone, Default)]
struct Call {
    /// The folders of the modules that lead to this one.
    callers: Vec<PathBuf>,
    ignored: String,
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
        let mut doubts = BTreeMap::new();
        for source in outside {
            let doubt = format!(
                "{} calls its module too; give that folder",
                source.file.name
            );
            doubts.extend(
                folders_called_by(source)
                    .into_iter()
                    .map(|folder| (folder, doubt.clone())),
            );
        }
        for source in sources.all().filter(|it| is_unread_part(&it.path)) {
            let doubt = format!(
                "{} may change its module, and is not read",
                source.file.name
            );
            let is_concerned = |folder: &&Path| {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                source.folder() == *folder
                    || source.file_name().ends_with(".hcl")
                        && source.text().contains(&format!("/{name}"))
            };
            let modules = roots
                .keys()
                .copied()
                .chain(called.iter().map(PathBuf::as_path));
            doubts.extend(
                modules
                    .filter(is_concerned)
                    .map(|folder| (folder.into(), doubt.clone())),
            );
        }
        let mut configuration = Self {
            called,
            ..Self::default()
        };
        let budget = Budget::default();
        for (&root, &file) in &roots {
            let module = Module::new(sources, &budget, root, root.into(), String::new());
            let files = VariableFiles::of(&module);
            if let Some(named) = files.named.last() {
                configuration
                    .inherited_variables
                    .extend(files.automatic.iter().map(|it| it.file.id));
                configuration.deployment = Some(named.file.name.clone());
            }
            let doubt = doubts.get(root).cloned();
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
        configuration.doubts = doubts;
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
                    self.failed_validations += variables::failed_validations(module, declaration);
                    let default = declaration.expression("default");
                    self.defaults.extend(
                        default.map(|(file, it)| (module.scope(file).span(it), variable.into())),
                    );
                    continue;
                }
                // A template counts where it is used, and a root's output changes nothing.
                ["data", "template_file", _] => continue,
                ["output", _] if call.callers.is_empty() => continue,
                ["resource", kind, label] => format!("{}{kind}.{label}", module.prefix),
                _ => format!("{}{}", module.prefix, name.join(".")),
            };
            let instances = module.instances(declaration);
            if instances.is_empty() {
                self.uses.add(&address, &module.unused_block(declaration));
            }
            let ignored = declaration.nested_expressions("lifecycle", "ignore_changes");
            let ignored: String = ignored.map(|(_, list)| list.to_string()).collect();
            // The region of a provider with an alias is not looked up.
            let has_own_provider = declaration
                .expression("provider")
                .or(declaration.expression("providers"))
                .is_some();
            for instance in instances {
                let address = format!("{address}{}", instance.key);
                let call = Call {
                    entry_file: call.entry_file.or(Some(instance.span.file)),
                    may_repeat: call.may_repeat || instance.may_repeat,
                    ignored: ignored.clone(),
                    aws_region: call.aws_region.clone().filter(|_| !has_own_provider),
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
                ignored: call.ignored.clone(),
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
            || call.callers.len() >= MAX_MODULE_DEPTH
            || module.folder == caller.folder
            || call.callers.contains(&module.folder)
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
        let mut call = call.clone();
        call.callers.push(caller.folder.clone());
        self.add_module(&module, &call);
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
