//! This benchmark compares the agent's accuracy and cost with GNU time, prmon and a poller. It
//! prints the tables of `docs/figures.md`. Run `cargo bench --bench agent`, and add `-- accuracy`
//! or `-- cost` for one part.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod accuracy;
mod cost;
mod poller;
#[path = "../../tests/support/mod.rs"]
mod support;

fn main() {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    match words.split_first() {
        Some((mode, command)) if mode == poller::MODE => poller::watch(command),
        Some((mode, [])) if mode == "accuracy" => accuracy::print(),
        Some((mode, [])) if mode == "cost" => cost::print(),
        Some(_) => panic!("expected `accuracy`, `cost` or nothing, not {words:?}"),
        None => {
            accuracy::print();
            cost::print();
        }
    }
}

fn print_row(cells: impl IntoIterator<Item = impl ToString>) {
    println!(
        "| {} |",
        cells
            .into_iter()
            .map(|cell| cell.to_string())
            .collect::<Vec<_>>()
            .join(" | ")
    );
}

fn print_header(titles: &[&str]) {
    println!();
    print_row(titles);
    print_row(
        titles
            .iter()
            .enumerate()
            .map(|(index, _)| if index == 0 { "---" } else { "--:" }),
    );
}
