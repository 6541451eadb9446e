//! Random patterns never panic, and find only files that are there.

#[test]
fn patterns() {
    const PIECES: [&str; 17] =
        ["a", "1", "é", "/", "*", "**", "?", "[", "]", "!", "{", "}", ",", "0..", "-", "\\", "99999999999999999999"];
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("a")).unwrap();
    ["1", "a/0", "a/1", "é"].iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
    let mut found = 0;
    for seed in 0..20_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pattern: String = (0..rng.usize(1..7)).map(|_| rng.choice(PIECES).unwrap()).collect();
        if let Ok(listing) = stoker_storage::find([format!("{}/{pattern}", folder.path().display()).as_bytes()]) {
            assert!((0..listing.len()).all(|index| listing.file(index).stat().is_ok()), "{pattern}");
            found += 1;
        }
    }
    assert!(found > 500, "{found}");
}
