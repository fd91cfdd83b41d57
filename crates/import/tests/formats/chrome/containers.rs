//! Compression, encodings, directories, and inputs that fail while they are read.

use std::fs;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use tracewell_import::{Options, load};
use tracewell_io::Progress;
use tracewell_model::Trace;

use crate::support::{document, problems, read, slices, tables};

fn plain() -> String {
    let events: Vec<_> =
        (0..3000).map(|at| format!("'ph':'X','name':'café {at}','ts':{at},'dur':1")).collect();
    document("", &events.iter().map(String::as_str).collect::<Vec<_>>())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_wrapping_reads_like_the_plain_file() {
    let text = plain();
    let (bytes, utf16) = (text.as_bytes(), || "\u{feff}".encode_utf16().chain(text.encode_utf16()));
    let wrapped = [
        gzip(bytes),
        gzip(&gzip(bytes)),
        [gzip(&bytes[..999]), gzip(&bytes[999..]), vec![0; 512]].concat(),
        zstd::encode_all(bytes, 3).unwrap(),
        utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(&utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
    ];
    let expected = tables(&read(bytes));
    for (index, file) in wrapped.iter().enumerate() {
        assert!(tables(&read(file)) == expected, "wrapping {index}");
    }
}

#[test]
fn damaged_gzip_keeps_all_that_was_inflated() {
    let text = plain();
    let half = text.find("café 1500").unwrap();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&text.as_bytes()[..half]).unwrap();
    encoder.flush().unwrap();
    let cut = encoder.get_ref().clone();
    let invalid_block = [&cut[..], &[0xff; 64]].concat();
    let mut wrong_checksum = gzip(text.as_bytes());
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for (file, kept) in [(cut, 1500), (invalid_block, 1500), (wrong_checksum, 3000)] {
        let trace = read(file);
        assert_eq!(trace.slices.len(), kept);
        assert!(problems(&trace).contains(&"loss unreadable x1".into()));
    }
}

#[test]
fn damaged_zstd_keeps_the_blocks_before_the_damage() {
    let text = plain();
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    let mut ends = Vec::new();
    let marks = [0, text.find("café 1000").unwrap(), text.find("café 2000").unwrap()];
    for part in marks.windows(2) {
        encoder.write_all(&text.as_bytes()[part[0]..part[1]]).unwrap();
        encoder.flush().unwrap();
        ends.push(encoder.get_ref().len());
    }
    let file = encoder.get_ref();
    let mut garbled = file.clone();
    garbled[ends[0] + 3..].fill(0xff);
    for (file, kept) in [(&file[..], 2000), (&file[..ends[1] - 1], 1000), (&garbled, 1000)] {
        let trace = read(file);
        assert_eq!(trace.slices.len(), kept);
        assert!(problems(&trace).contains(&"loss unreadable x1".into()));
    }
}

#[test]
fn a_failing_disk_keeps_what_was_read() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("stale file handle"))
        }
    }
    let text = plain();
    let stream = text.as_bytes()[..text.find("café 7").unwrap()].chain(Failing);
    let trace =
        Trace::build(vec![tracewell_import::read("test", stream, Options::default()).unwrap()])
            .unwrap();
    assert_eq!(trace.slices.len(), 7);
    assert!(trace.problems.iter().any(|problem| problem.message.ends_with("stale file handle")));
}

#[test]
fn a_directory_gives_each_trace_once_and_notes_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let one = |name: &str| document("", &[&format!("'ph':'X','name':'{name}','ts':0,'dur':1")]);
    fs::create_dir(path("run")).unwrap();
    fs::write(path("a.txt"), one("a")).unwrap();
    fs::write(path("notes.md"), "notes").unwrap();
    fs::write(path("run/host.trace.json.gz"), gzip(one("jax").as_bytes())).unwrap();
    fs::write(path("run/perfetto_trace.json.gz"), gzip(one("jax").as_bytes())).unwrap();

    let progress = Progress::default();
    let trace = load(&[path(""), path("a.txt")], Options::default(), &progress).unwrap();
    assert_eq!(slices(&trace), ["a 0..1", "jax 0..1"]);
    assert_eq!(problems(&trace)[2..], ["note skipped_file x1"; 3]);
    assert_eq!(Some(progress.done()), progress.total());

    let named =
        load(&[path("a.txt"), path("notes.md")], Options::default(), &Progress::default()).unwrap();
    assert_eq!(problems(&named), ["loss skipped_file x1"]);
}
