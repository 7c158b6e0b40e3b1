//! These tests cover tokens that are limited to some scopes.

use std::collections::BTreeSet;

use snugfit_proto::{
    Cursor, Name, Outcome, Page, Profile, Receipt, Selector, Store, StoreError, Timelines, Workload,
};

use crate::support::{Sandbox, run_of};

const TOKENS: &str = "admin root\nread ann scope=ann\nread ann SCOPE=team%20a/*\n\
    write image scope=ann scope=\nread everyone\n";

fn run_in(scope: &str, name: &str) -> Profile {
    Profile {
        id: Name::fit(&format!("{scope}/{name}")),
        workload: Workload::named(Some(scope), name),
        job_id: Some(Name::fit("1")),
        ..run_of(name, 1, 1)
    }
}

/// Reads a listing in pages of three, and checks that no page token names a hidden scope.
fn list<T>(read: impl Fn(&Cursor) -> Result<Page<T>, StoreError>) -> Vec<T> {
    let (mut items, mut next) = (Vec::new(), Some(Cursor::first(3)));
    while let Some(cursor) = next {
        let page = read(&cursor).unwrap();
        assert!(!String::from_utf8_lossy(&page.next_token).contains("hidden"));
        next = cursor.after(&page);
        items.extend(page.items);
    }
    items
}

#[test]
fn a_reader_sees_a_store_that_holds_only_its_scopes() {
    let sandbox = Sandbox::new().with("tokens", TOKENS);
    let collector = sandbox.collector_with("store", "--tokens tokens");
    let (mut runs, mut visible) = (Vec::new(), Vec::new());
    for scope in ["a-hidden", "ann", "ann-hidden", "team a/x", "team b/hidden"] {
        for name in ["1", "2", "3", "4"] {
            runs.push(run_in(scope, name));
            if !scope.contains("hidden") {
                visible.push(Workload::named(Some(scope), name));
            }
        }
    }
    collector.client_with("root").report(runs.clone()).unwrap();
    let ann = collector.client_with("ann");
    visible.reverse();
    let summaries = list(|cursor| ann.workloads(cursor));
    assert!(
        summaries
            .iter()
            .map(|summary| &summary.workload)
            .eq(&visible)
    );
    for selector in [Selector::All, Selector::Job(Name::fit("1"))] {
        let listed = list(|cursor| ann.profiles(&selector, Timelines::Omit, cursor));
        let workloads = BTreeSet::from_iter(listed.iter().map(|run| &run.workload));
        assert_eq!(
            (listed.len(), workloads),
            (8, BTreeSet::from_iter(&visible))
        );
    }
    for run in &runs {
        let selector = Selector::Workload(run.workload.clone());
        let counts = [
            ann.profile(&run.id).unwrap().into_iter().count(),
            ann.workloads_in(&run.workload.scope).unwrap().len() / 4,
            ann.sample(&run.workload).unwrap().runs.len(),
            list(|cursor| ann.profiles(&selector, Timelines::Omit, cursor)).len(),
        ];
        assert_eq!(counts, [usize::from(visible.contains(&run.workload)); 4]);
    }
    let all = collector
        .client_with("everyone")
        .workloads(&Cursor::default());
    assert_eq!(all.unwrap().items.len(), 20);
}

#[test]
fn a_writer_reaches_only_its_scopes_even_through_another_scopes_id() {
    let sandbox = Sandbox::new().with("tokens", TOKENS);
    let collector = sandbox.collector_with("store", "--tokens tokens");
    let (root, image) = (
        collector.client_with("root"),
        collector.client_with("image"),
    );
    let theirs = Profile {
        outcome: Outcome::Running,
        ..run_in("bob", "w")
    };
    root.report(vec![theirs.clone()]).unwrap();
    let before = root.profile(&theirs.id).unwrap();
    let intruder = Profile {
        id: theirs.id.clone(),
        ..run_in("ann", "w")
    };
    let receipts = image
        .report(vec![run_in("", "w"), intruder, run_in("bob", "x")])
        .unwrap();
    assert_eq!(receipts[..2], [Receipt::Stored, Receipt::Stored]);
    assert!(matches!(&receipts[2], Receipt::Rejected(why) if why.contains("scope \"bob\"")));
    assert_eq!(root.profile(&theirs.id).unwrap(), before);
}

#[test]
fn a_line_that_would_grant_more_than_it_seems_to_is_refused() {
    for (line, why) in [
        ("admin secret scope=ann", "works on the whole store"),
        ("read secret ann", "scope=NAME"),
        ("read scope=ann", "scope=NAME"),
    ] {
        let sandbox = Sandbox::new().with("tokens", line);
        let ran = sandbox.run_collector("tokens tokens").exits(3).says(why);
        assert!(!ran.stderr.contains("secret"));
    }
}
