//! A backup, in format 1: a line that names the format, a line of JSON for each profile, and a line
//! with their number and the SHA-256 of all above it. It does not depend on the kind of store.

use std::{
    fs::File,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use ring::digest;
use snugfit_proto::{Cursor, MAX_BATCH, Profile, Receipt, Store, Upkeep};

const NAME: &str = "# snugfit backup, format ";
const FORMAT: &str = "1\n";
const MAX_LINE_BYTES: u64 = 1 << 20;

fn last_line(profiles: u64, checksum: &digest::Context) -> String {
    let hex: String = checksum
        .clone()
        .finish()
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("# {profiles} profiles, sha256 {hex}\n")
}

/// It holds every profile that was stored when it began. `path` is replaced only by a whole backup.
pub(crate) fn write(store: &dyn Upkeep, path: &Path) -> anyhow::Result<u64> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    if path.exists() {
        ensure!(path.is_file(), "it is no plain file");
        let mut start = Vec::new();
        File::open(&path)?
            .take(NAME.len() as u64)
            .read_to_end(&mut start)?;
        ensure!(
            NAME.as_bytes().starts_with(&start),
            "it exists, and is no backup"
        );
    }
    let folder = path.parent().context("it is no file")?;
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
    let (mut checksum, mut profiles, mut next) = (
        digest::Context::new(&digest::SHA256),
        0,
        Some(Cursor::default()),
    );
    let mut put = |text: &str| {
        checksum.update(text.as_bytes());
        file.write_all(text.as_bytes())
    };
    put(&[NAME, FORMAT].concat())?;
    while let Some(cursor) = next {
        let page = store.dump(&cursor)?;
        page.items
            .iter()
            .try_for_each(|profile| put(&profile.to_json_line()))?;
        (profiles, next) = (profiles + page.items.len() as u64, cursor.after(&page));
    }
    file.write_all(last_line(profiles, &checksum).as_bytes())?;
    let file = file.into_inner()?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(profiles)
}

/// Gives the number of profiles, if the file is whole.
pub(crate) fn check(path: &Path) -> anyhow::Result<u64> {
    read(path, |_| Ok(()))
}

/// Merges them with what is there, so it can be repeated. [`check`] the file first.
pub(crate) fn restore(path: &Path, store: &dyn Store) -> anyhow::Result<u64> {
    read(path, |batch| {
        store
            .import(batch)?
            .into_iter()
            .try_for_each(|receipt| match receipt {
                Receipt::Rejected(why) | Receipt::Retry(why) => {
                    bail!("the store did not take a profile: {why}")
                }
                Receipt::Stored | Receipt::Merged | Receipt::Duplicate => Ok(()),
            })
    })
}

fn read(
    path: &Path,
    mut take: impl FnMut(Vec<Profile>) -> anyhow::Result<()>,
) -> anyhow::Result<u64> {
    const DAMAGED: &str = "it is damaged or cut short; use another backup, or save what is left with `recommend import`";
    let mut file = BufReader::new(File::open(path)?);
    let mut next_line = || {
        let mut line = Vec::new();
        file.by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .map(|_| line)
    };
    let (mut line, mut checksum) = (next_line()?, digest::Context::new(&digest::SHA256));
    match line.strip_prefix(NAME.as_bytes()) {
        Some(format) if format == FORMAT.as_bytes() => {}
        Some(format) if format.ends_with(b"\r\n") => {
            bail!("its line ends were changed; run dos2unix on it")
        }
        Some(_) => bail!("a later release wrote it; upgrade snugfit"),
        None => bail!("it is no backup; `recommend import` reads other files"),
    }
    let (mut profiles, mut batch) = (0, Vec::new());
    loop {
        checksum.update(&line);
        line = next_line()?;
        if !line.starts_with(b"{") {
            ensure!(
                line == last_line(profiles, &checksum).as_bytes() && next_line()?.is_empty(),
                DAMAGED
            );
            return take(batch).map(|()| profiles);
        }
        batch.push(
            Profile::from_json(&line)
                .with_context(|| format!("{DAMAGED}: line {}", profiles + 2))?,
        );
        profiles += 1;
        if batch.len() == MAX_BATCH {
            take(std::mem::take(&mut batch))?;
        }
    }
}
