//! These tests feed arbitrary scripts to every scheduler.

use proptest::{prelude::*, sample::select};
use snugfit_engine::{
    advice::{Overrides, Verdict, advise},
    request::Request,
    resource::{Resource, Resources},
    sizing::Sizing,
};
use snugfit_proto::Bytes;

use crate::{
    document::Document,
    platform::{self, Consumable, Context, File, FileId, PlacementOptions, SiteCommands, Unit},
    prices::Catalog,
};

/// The scripts under test are random sequences of these fragments.
const PIECES: [&str; 40] = [
    "\n#$ ",
    "\n#SBATCH ",
    "\n#PBS ",
    "\nwork ",
    "\r\n",
    "\n ",
    "-l ",
    "-pe t ",
    "-soft ",
    "-clear ",
    "h_vmem=",
    "mf=",
    "mem=",
    "--mem=",
    "--mem-per-cpu ",
    "-c",
    "-n ",
    "-N ",
    "--nodes=",
    "1G",
    "3-6",
    "6",
    "0",
    "4294967295",
    "99999999999T",
    "-",
    " ",
    ",",
    "=",
    "#",
    "'",
    "\"",
    "é",
    "{x}",
    "$X",
    "-Xmx",
    "--threads ",
    "\n#$ -l h_vmem=2G\n",
    "\n#SBATCH --mem=2G\n",
    "\t",
];

fn options(consumable: Consumable) -> PlacementOptions {
    PlacementOptions {
        consumable: Some(consumable),
        ..PlacementOptions::default()
    }
}

fn parse(text: &str, options: &PlacementOptions) -> Option<Box<dyn Unit>> {
    let files = [File {
        id: FileId(0),
        name: "job.sh".into(),
        document: Document::plain(text.into()).into(),
        path: "job.sh".into(),
        is_context: false,
        is_support: false,
        address: None,
    }];
    let mut units = platform::parse_units(&files, options).pop()?.ok()?;
    let (_platform, unit) = units.pop()?;
    Some(unit)
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_script_is_refused_or_ends_up_with_all_that_was_asked(
        pieces in prop::collection::vec(select(&PIECES[..]), 0..24),
        consumable in select(&[Consumable::Yes, Consumable::Job, Consumable::No][..]),
        stated in (1..100_000_u64).prop_map(Bytes::mib),
    ) {
        let text = format!("#!/bin/sh{}", pieces.concat());
        let options = options(consumable);
        let catalog = Catalog::default();
        let site = SiteCommands::disabled();
        let context = Context::new(&options, &catalog, &site);
        let Some(parsed) = parse(&text, &options) else { return Ok(()) };
        let unit = parsed.resolve(context);
        unit.check();
        let fields = &unit.request().scheduler_request().unwrap().fields;
        let measures: Vec<_> = fields.iter().map(|field| field.measure).collect();
        prop_assert_eq!(parsed.measures(&site), measures);
        let resources = Resources::default().with(Resource::Memory, Some(stated));
        let overrides = Overrides { resources, ..Overrides::default() };
        let verdict = |request: &Request| advise(request, &overrides, &Sizing::default()).verdict;
        let Verdict::Change(change) = verdict(unit.request()) else { return Ok(()) };
        let rewrite = unit.rewrite(&change);
        if rewrite.obstacle.is_none() {
            let edits: Vec<_> = rewrite.edits.into_iter().map(|(_, edit)| edit).collect();
            let edited = Document::plain(text).with_edits(&edits).unwrap();
            let parsed = parse(edited.text(), &options).unwrap();
            let after = parsed.resolve(context);
            let total = after.request().memory().get().unwrap();
            prop_assert!(total >= stated, "{:?}", edited.text());
            prop_assert!(matches!(verdict(after.request()), Verdict::Keep));
        }
    }
}
