//! This module turns a scheduler's files into units, one for each script.

use std::{path::Path, rc::Rc};

use snugfit_engine::{finding::Finding, resource::Measure};

use super::{
    dialect::Dialect, instrument, resolved::ResolvedScript, script::Script, site::Site,
    token::Token,
};
use crate::{
    document::Problem,
    platform::{
        Context, File, InstrumentOptions, ResolvedUnit, Rewrite, SiteCommands, Unit, UnitInfo,
        interface::Units,
    },
};

/// Returns the texts of those `files` that are not scripts, and therefore describe the site.
pub(crate) fn site_texts<'a>(dialect: &dyn Dialect, files: &[&'a File]) -> Vec<&'a str> {
    files
        .iter()
        .map(|file| file.document.text())
        .filter(|text| !dialect.is_script(text))
        .collect()
}

/// Returns the units of each of `files`, in the same order. A script has one unit, and a file that
/// describes the site has none.
pub(crate) fn parse_scripts(
    dialect: &'static dyn Dialect,
    site: Rc<dyn Site>,
    files: &[&File],
) -> Vec<Result<Units, Problem>> {
    let parse_file = |file: &&File| -> Result<Units, Problem> {
        if !dialect.is_script(file.document.text()) {
            return Ok(Vec::new());
        }
        let unit = ScriptUnit::new(Script::parse(file, dialect), &file.name, site.clone());
        Ok(vec![Box::new(unit)])
    };
    files.iter().map(parse_file).collect()
}

struct ScriptUnit {
    script: Script,
    site: Rc<dyn Site>,
    info: UnitInfo,
}

impl ScriptUnit {
    fn new(script: Script, path: &str, site: Rc<dyn Site>) -> Self {
        let workload = match script.workload_name().and_then(Token::literal) {
            Some(name) => Some(name.to_owned()),
            // A scheduler names a job after its file if the script gives no name.
            None => Path::new(path)
                .file_name()
                .map(|name| name.to_string_lossy().into()),
        };
        let dialect = script.dialect;
        let info = UnitInfo {
            name: dialect.submit_command().into(),
            aliases: vec![dialect.platform().into()],
            workload,
            tasks: dialect.array_tasks(&script.directives),
            time_limit: script.time_limit().get(),
            is_on_cluster: true,
            ..UnitInfo::default()
        };
        Self { script, site, info }
    }
}

impl Unit for ScriptUnit {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn measures(&self, commands: &SiteCommands) -> Vec<Measure> {
        self.site.measures(&self.script, commands)
    }

    fn accounting_includes_cache(&self, commands: &SiteCommands) -> bool {
        self.site.accounting_includes_cache(commands)
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        match instrument::edits(&self.script, options) {
            Ok(edits) => (Rewrite::in_file(self.script.file, edits), Vec::new()),
            Err(refusal) => (Rewrite::default(), vec![refusal]),
        }
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let resolution = self.site.resolve(&self.script, context);
        Box::new(ResolvedScript::new(&self.script, resolution))
    }
}
