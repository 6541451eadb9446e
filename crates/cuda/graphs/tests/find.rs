//! The finder on made-up arguments. `tests/gpu/pointer_cases.py` gives it those of real kernels.

use std::ops::Range;

use stoker_cuda_graphs::find::{Capture, Site, Unexplained, Work, find};

const MEMORY: [Range<u64>; 1] = [const { 0x7f00_0000_0000..0x7f10_0000_0000 }];

/// Two captures of 4 inputs. Words of every harmless kind are mixed with the pointers to them.
fn captures(random: &mut fastrand::Rng) -> ([Capture; 2], Vec<Site>) {
    let (mut captures, mut sites) = (<[Capture; 2]>::default(), Vec::new());
    for input in 0..4 {
        let size = random.u64(1..1 << 20);
        for (side, capture) in (0..).zip(&mut captures) {
            let start = MEMORY[0].start + ((2 * input + side) << 24) + 512 * random.u64(..1000) + 256 * side;
            capture.inputs.push(start..start + size);
        }
    }
    for node in 0..random.usize(1..20) {
        let mut words = [Vec::new(), Vec::new()];
        for word in 0..random.usize(1..12) {
            let input = random.usize(..4);
            let places = [0, 1].map(|side| captures[side].inputs[input].clone());
            let size = places[0].end - places[0].start;
            let offset = [0, size, random.u64(..size)][random.usize(..3)];
            let pair = match random.u8(..4) {
                0 => [random.u64(..); 2],
                1 => [places[random.usize(..2)].start + offset; 2],
                2 => [(); 2].map(|()| MEMORY[0].start + (1 << 32) + 512 * random.u64(..1 << 20)),
                _ => {
                    sites.push(Site { node, word, input, offset });
                    places.map(|place| place.start + offset)
                }
            };
            words.iter_mut().zip(pair).for_each(|(words, word)| words.push(word));
        }
        for (capture, words) in captures.iter_mut().zip(words) {
            capture.works.push(Work { identity: vec![node as u64], words, is_unaware: false });
        }
    }
    (captures, sites)
}

#[test]
fn it_finds_the_pointers_to_inputs_and_nothing_else() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let ([first, second], sites) = captures(&mut random);
        assert_eq!(find(&first, &second, &MEMORY), Ok(sites));
    }
}

#[test]
fn any_other_trace_of_an_input_is_refused() {
    type Disguise = fn(&Range<u64>) -> Vec<u64>;
    let disguises: [Disguise; 6] = [
        |input| vec![input.start >> 4],
        |input| vec![input.start | 1 << 60],
        |input| vec![input.start - 16],
        |input| vec![input.end + 16],
        |input| vec![MEMORY[0].end - input.start],
        |input| vec![input.start << 32, input.start >> 32],
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for disguise in disguises.into_iter().cycle().take(300) {
        let (mut pair, _) = captures(&mut random);
        let (node, input) = (random.usize(..pair[0].works.len()), random.usize(..4));
        let byte = 8 * pair[0].works[node].words.len();
        for capture in &mut pair {
            capture.works[node].words.extend(disguise(&capture.inputs[input]));
        }
        assert_eq!(find(&pair[0], &pair[1], &MEMORY), Err(Unexplained::Word { node, byte }));
    }
}

#[test]
fn stray_bytes_are_passed_over_only_in_a_node_that_knows_of_no_input() {
    let ([mut first, mut second], sites) = captures(&mut fastrand::Rng::with_seed(4));
    for (capture, stray) in [(&mut first, 0x7fa1_0000_0008), (&mut second, 8)] {
        capture.works.push(Work { identity: Vec::new(), words: vec![stray], is_unaware: false });
    }
    assert_eq!(find(&first, &second, &MEMORY), Err(Unexplained::Word { node: first.works.len() - 1, byte: 0 }));
    second.works.last_mut().unwrap().is_unaware = true;
    assert_eq!(find(&first, &second, &MEMORY), Ok(sites));
}

#[test]
fn aliased_inputs_and_different_work_are_refused() {
    let ([first, second], _) = captures(&mut fastrand::Rng::with_seed(3));
    let changed = |change: &dyn Fn(&mut Capture)| {
        let mut second = second.clone();
        change(&mut second);
        find(&first, &second, &MEMORY).unwrap_err()
    };
    assert_eq!(changed(&|it| it.inputs[0] = first.inputs[0].clone()), Unexplained::Inputs);
    assert_eq!(changed(&|it| it.inputs[1].end += 1), Unexplained::Inputs);
    assert_eq!(changed(&|it| it.works[0].identity[0] += 1), Unexplained::Work);
    assert_eq!(changed(&|it| drop(it.works.pop())), Unexplained::Work);
}
