//! The encoding, on random values and on damaged bytes.

use fastrand::Rng;
use stoker_values::{Array, Value, wire};

fn random_value(rng: &mut Rng, depth: usize) -> Value {
    let text = |rng: &mut Rng| (0..rng.usize(..5)).map(|_| rng.char(..)).collect::<String>();
    let items = |rng: &mut Rng| (0..rng.usize(..4)).map(|_| random_value(rng, depth - 1)).collect::<Vec<_>>();
    match rng.usize(..if depth == 0 { 7 } else { 10 }) {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 => Value::Int(rng.i128(..)),
        3 => Value::Float(f64::from_bits(rng.u64(..))),
        4 => Value::Text(text(rng)),
        5 => Value::Bytes(text(rng).into()),
        6 => {
            let rows = rng.usize(..3);
            Value::Array(Array::from_elements(vec![rows, 2], &vec![rng.f32(); 2 * rows]).unwrap())
        }
        7 => Value::List(items(rng)),
        8 => Value::Tuple(items(rng)),
        _ => Value::Map(items(rng).into_iter().map(|item| (text(rng).into(), item)).collect()),
    }
}

fn encoded(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire::put(&mut bytes, value).unwrap();
    bytes
}

#[test]
fn values_come_back_whole_and_damage_never_panics() {
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let value = random_value(&mut rng, 3);
        let mut bytes = encoded(&value);
        let back = wire::get(&mut &bytes[..]).unwrap();
        assert_eq!((format!("{back:?}"), encoded(&back)), (format!("{value:?}"), bytes.clone()), "seed {seed}");
        let at = rng.usize(..bytes.len());
        assert!(wire::get(&mut &bytes[..at]).is_err(), "seed {seed}");
        bytes[at] = rng.u8(..);
        let _ = wire::get(&mut &bytes[..]);
    }
}

#[test]
fn deep_nesting_is_refused() {
    let bytes = [7, 1, 0, 0, 0, 0, 0, 0, 0].repeat(100_000);
    assert!(wire::get(&mut &bytes[..]).unwrap_err().to_string().contains("nest"));
}
