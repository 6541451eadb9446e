//! Damaged files of each format never panic, always end, and resume from every position that they report.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use fastrand::Rng;
use stoker_formats::{Format, Position, csv, jsonl, lines, tfrecord, webdataset};
use stoker_storage::File;

const PIECES: [&[u8]; 16] = [
    b",",
    b";",
    b"\t",
    b"\"",
    b"\n",
    b"\r",
    b"\r\n",
    b"\0",
    b"\xFF",
    b"\xEF\xBB\xBF",
    b"sep=",
    b"1",
    b" ",
    b"[",
    b"\n\n",
    b"77777777777",
];

fn damaged(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=bytes.len());
        let (end, piece) = (bytes.len().min(start + rng.usize(..12)), rng.choice(PIECES).unwrap());
        match rng.usize(..10) {
            0 => bytes.truncate(start),
            1 | 2 => drop(bytes.splice(start..end, piece.iter().copied())),
            3 | 4 => drop(bytes.splice(start..start, piece.iter().copied())),
            5 | 6 => bytes[start..].iter_mut().zip(piece).for_each(|(byte, new)| *byte = *new),
            _ => bytes[start..end].iter_mut().take(2).for_each(|byte| *byte = rng.u8(..)),
        }
    }
    bytes
}

/// Each record in words, with the position after it.
fn read(format: &dyn Format, file: &File, from: Position) -> Vec<(String, Position)> {
    let Ok(mut reader) = format.open(file, from) else { return Vec::new() };
    let mut records = Vec::new();
    while let Ok(Some(record)) = reader.next() {
        records
            .push((format!("{} {:?}", record.number, record.raw.and_then(|raw| format.parse(raw))), reader.position()));
        assert!(records.len() < 1000, "it does not end");
    }
    records
}

/// `repair` may mend checksums, so that damage reaches what lies behind them.
fn fuzz(format: &dyn Format, original: &[u8], count: usize, repair: fn(&mut [u8])) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    std::fs::write(&path, original).unwrap();
    let file = stoker_storage::find([path.as_os_str().as_bytes()]).unwrap().file(0);
    assert_eq!(read(format, &file, Position::default()).iter().filter(|it| it.0.contains("Ok(")).count(), count);
    let cases = std::env::var("STOKER_TEST_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = damaged(original, &mut rng);
        if rng.bool() {
            repair(&mut bytes);
        }
        std::fs::remove_file(&path).and_then(|()| std::fs::write(&path, &bytes)).unwrap();
        let records = read(format, &file, Position::default());
        for (index, (_, position)) in records.iter().enumerate() {
            assert_eq!(read(format, &file, *position), records[index + 1..], "seed {seed}: {}", bytes.escape_ascii());
        }
    }
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{FEFF}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn tables() {
    let text = "Title\r\n\r\nname;x;note\r\né;1,5;\"a;\"\"b\n\"\r\nb;2;c\r\n;;\r\nd;3;e";
    let format = csv::Csv::new(csv::Options { types: vec![("x".into(), csv::Kind::Float)], ..Default::default() });
    fuzz(format.as_ref().unwrap(), text.as_bytes(), 3, |_| {});
    fuzz(format.as_ref().unwrap(), &utf16(text), 3, |_| {});
    fuzz(&csv::Csv::new(Default::default()).unwrap(), b"a,b\nc,d\ne,f\n", 2, |_| {});
}

#[test]
fn text() {
    let text = "{\"a\": [1, 2.5, \"é\"]}\r\n\nnull\n{\"b\": {}}";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text.as_bytes()).unwrap();
    fuzz(&jsonl::JsonLines::new(None).unwrap(), text.as_bytes(), 3, |_| {});
    fuzz(&lines::Lines::new(None, true).unwrap(), &utf16(text), 4, |_| {});
    fuzz(&lines::Lines::new(None, false).unwrap(), &gzip.finish().unwrap(), 3, |_| {});
}

#[test]
fn archives() {
    let mut archive = tar::Builder::new(Vec::new());
    let long = format!("{}.txt", "n".repeat(120));
    for name in ["a.cls", "a.json", &long, "short.cls"] {
        if name == "short.cls" {
            archive.append_pax_extensions([("path", &b"c.cls"[..]), ("size", b"1")]).unwrap();
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(1);
        archive.append_data(&mut header, name, &b"7"[..]).unwrap();
    }
    fuzz(&webdataset::WebDataset { raw: false }, &archive.into_inner().unwrap(), 3, |bytes| {
        for block in bytes.as_chunks_mut::<512>().0.iter_mut().filter(|block| &block[257..262] == b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
    });
}

#[test]
fn records() {
    const EXAMPLE: &[u8] = b"\n\x0c\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x07";
    fn repair(bytes: &mut [u8]) {
        let masked = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes();
        for record in bytes.chunks_exact_mut(EXAMPLE.len() + 16) {
            let (length, contents) = (masked(&record[..8]), masked(&record[12..][..EXAMPLE.len()]));
            record[8..12].copy_from_slice(&length);
            record[12 + EXAMPLE.len()..].copy_from_slice(&contents);
        }
    }
    let mut file = [&EXAMPLE.len().to_le_bytes()[..], &[0; 4], EXAMPLE, &[0; 4]].concat().repeat(3);
    repair(&mut file);
    fuzz(&serde_json::from_str::<tfrecord::TfRecord>(r#"{"lists": [], "raw": false}"#).unwrap(), &file, 3, repair);
}
