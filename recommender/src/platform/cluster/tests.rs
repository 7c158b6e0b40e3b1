use proptest::{prelude::*, sample::select};
use snugfit_proto::Bytes;

use crate::{
    advice::{
        Decision, Stated,
        booking::{Needs, decide},
    },
    catalog::{Catalog, Imported},
    document::Document,
    platform::{self, Consumable, File, FileId, Situation, Unit, Wishes},
};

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

fn read(text: &str, consumable: Consumable) -> Option<Box<dyn Unit>> {
    let document = Document::plain(text.into());
    let files = [File {
        id: FileId(0),
        name: "job.sh".into(),
        document,
        is_context: false,
    }];
    let wishes = Wishes {
        consumable: Some(consumable),
        ..Wishes::default()
    };
    let situation = Situation {
        wishes: &wishes,
        catalog: &Catalog::new(Imported::default()),
    };
    Some(platform::read(&files, situation).pop()?.ok()?.pop()?.1)
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_script_is_refused_or_ends_up_with_all_that_was_asked(
        pieces in prop::collection::vec(select(&PIECES[..]), 0..24),
        consumable in select(&[Consumable::Yes, Consumable::Job, Consumable::No][..]),
        wanted in (1..100_000_u64).prop_map(Bytes::mib),
    ) {
        let text = format!("#!/bin/sh{}", pieces.concat());
        let Some(unit) = read(&text, consumable) else { return Ok(()) };
        unit.check();
        let stated = Stated { memory: Some(wanted), ..Stated::default() };
        let advice = decide(unit.request().booking().unwrap(), stated, &Needs::default());
        let Decision::Change(change) = advice.decision else { return Ok(()) };
        let rewrite = unit.rewrite(&change);
        if rewrite.obstacle.is_none() {
            let edits: Vec<_> = rewrite.edits.into_iter().map(|(_, edit)| edit).collect();
            let edited = Document::plain(text).edited(&edits).unwrap();
            let after = read(edited.text(), consumable).unwrap();
            let booking = after.request().booking().unwrap();
            prop_assert!(booking.whole(&booking.amounts[0]) >= Some(wanted), "{:?}", edited.text());
            prop_assert!(matches!(decide(booking, stated, &Needs::default()).decision, Decision::Keep));
        }
    }
}
