//! Tar and zip: their limits, their damage, and paths that lead out of them.

use std::io::{self, Cursor, Read, Write};

use tracewell_io::MAX_MEMBERS;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{document, load, problems, slices};

fn one(name: &str) -> Vec<u8> {
    document("", &[&format!("'ph':'X','name':'{name}','ts':0,'dur':1")]).into_bytes()
}

fn append(archive: &mut tar::Builder<impl Write>, path: &str, size: u64, content: impl Read) {
    let mut header = tar::Header::new_ustar();
    // The library's own setter refuses a path that leads out.
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_size(size);
    header.set_cksum();
    archive.append(&header, content).unwrap();
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    members.iter().for_each(|&(path, bytes)| append(&mut archive, path, bytes.len() as u64, bytes));
    archive.into_inner().unwrap()
}

fn fill(mut archive: ZipWriter<impl Write + io::Seek>, members: &[(&str, &[u8])]) {
    for &(path, bytes) in members {
        archive.start_file(path, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap();
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    fill(ZipWriter::new(Cursor::new(&mut bytes)), members);
    bytes
}

/// As a writer that cannot seek leaves it: sizes follow the data.
fn streamed_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = Vec::new();
    fill(ZipWriter::new_stream(&mut bytes), members);
    bytes
}

#[test]
fn a_path_that_leads_out_is_only_a_name() {
    let outside = tempfile::tempdir().unwrap();
    let absolute = outside.path().join("a.json");
    let members = [(absolute.to_str().unwrap(), &one("a")[..]), ("../b.json", &one("b"))];
    for pack in [tar, zip] {
        let mut found = slices(&load(&[("archive", &pack(&members))]).unwrap());
        found.sort();
        assert_eq!(found, ["a 0..1", "b 0..1"]);
        assert!(!absolute.exists() && !outside.path().join("../b.json").exists());
    }
}

#[test]
fn a_hidden_directory_is_read_but_not_what_tools_leave_beside_a_trace() {
    let (trace, copy) = (one("a"), one("copy"));
    let members = [
        ("home/.cache/a.json", &trace[..]),
        ("home/.cache/._a.json", &copy),
        (".ipynb_checkpoints/a.json", &copy),
    ];
    assert_eq!(slices(&load(&[("archive", &tar(&members))]).unwrap()), ["a 0..1"]);
}

#[test]
fn archives_nest_three_deep() {
    let three = tar(&[("2", &zip(&[("1", &tar(&[("trace", &one("a"))]))]))]);
    assert_eq!(slices(&load(&[("3", &three)]).unwrap()), ["a 0..1"]);
    let error = load(&[("4", &zip(&[("3", &three)]))]).unwrap_err().to_string();
    assert!(
        error.ends_with("4/3/2/1: is an archive within 3 others, which is past the limit"),
        "{error}"
    );
}

#[test]
fn expansion_stops_at_its_limit_and_keeps_what_came_before() {
    let mut archive = tar::Builder::new(zstd::Encoder::new(Vec::new(), 1).unwrap());
    append(&mut archive, "a.json", one("a").len() as u64, &one("a")[..]);
    append(&mut archive, "filler", 300 << 20, io::repeat(b'x').take(300 << 20));
    append(&mut archive, "b.json", one("b").len() as u64, &one("b")[..]);
    let trace = load(&[("archive", &archive.into_inner().unwrap().finish().unwrap())]).unwrap();
    assert_eq!(slices(&trace), ["a 0..1"]);
    assert!(!trace.is_complete());
    assert!(trace.problems[0].message.contains("200 times its size plus 256 MiB"));
}

#[test]
fn members_past_their_limit_are_refused() {
    let (first, last) = (one("a"), one("b"));
    let mut members = vec![(".hidden", &[][..]); MAX_MEMBERS as usize + 1];
    (members[0], members[MAX_MEMBERS as usize]) = (("a.json", &first[..]), ("b.json", &last[..]));
    let trace = load(&[("archive", &tar(&members))]).unwrap();
    assert_eq!(slices(&trace), ["a 0..1"]);
    assert!(trace.problems[0].message.contains("limit of 100000 files"));
}

#[test]
fn a_cut_anywhere_is_told_and_keeps_the_members_before_it() {
    for pack in [tar, zip, streamed_zip] {
        let whole = pack(&[("first.json", &one("a")), ("second.json", &one("b"))]);
        assert!(
            problems(&load(&[("archive", &whole)]).unwrap())
                .iter()
                .all(|problem| problem.starts_with("note"))
        );
        let second = memchr::memmem::find(&whole, b"second.json").unwrap();
        // A tar's second block of zeros adds nothing.
        let end = whole.len() - if whole.ends_with(&[0; 512]) { 512 } else { 0 };
        for cut in (second..end).step_by(7) {
            let trace = load(&[("archive", &whole[..cut])]).unwrap();
            assert_eq!(slices(&trace)[0], "a 0..1", "cut at {cut}");
            assert!(!trace.is_complete(), "cut at {cut}");
        }
    }
}

#[test]
fn an_archive_without_a_trace_says_so() {
    for archive in [tar(&[("notes.md", b"# Notes")]), zip(&[("notes.md", b"# Notes")]), zip(&[])] {
        let error = load(&[("archive", &archive)]).unwrap_err().to_string();
        assert!(error.ends_with("archive: is an archive with no trace in it"), "{error}");
    }
}
