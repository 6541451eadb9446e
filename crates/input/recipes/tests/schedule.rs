//! Regions, rules and shared nodes: each alone, and all of them on random graphs.

mod support;

use std::collections::BTreeMap;

use fastrand::Rng;
use stoker_kernels::cpu::force_portable;
use stoker_kernels::image::Rect;
use stoker_kernels::image::color::table_of;
use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::resize::Filter;
use stoker_kernels::image::tensor::Layout;
use stoker_recipes::operator::Op;
use stoker_recipes::operators::{
    NAMES, brightness::Brightness, contrast::Contrast, convert::Convert, crop::Crop, hue::Hue, pad::Pad, paste::Paste,
    permute::Permute, sharpness::Sharpness, table::LookUp, transpose::Transpose,
};
use stoker_recipes::recipe::{MAX_DEPTH, Recipe};
use stoker_recipes::shape::Shape;
use stoker_recipes::source::{Format, Source};
use support::*;

fn source() -> Recipe {
    Recipe::new(Source::from_pixels(noise(&mut Rng::with_seed(0), 100, 80, 3)))
}

fn jpeg() -> Recipe {
    let (mut file, image) = (Vec::new(), noise(&mut Rng::with_seed(0), 100, 80, 3));
    jpeg_encoder::Encoder::new(&mut file, 90).encode(image.samples(), 100, 80, jpeg_encoder::ColorType::Rgb).unwrap();
    Recipe::new(Source::from_file(Format::Jpeg, Box::new(file), Shape::of(&image), None).unwrap())
}

fn crop(x: usize, y: usize, width: usize, height: usize) -> Op {
    Crop::to(Rect { x, y, width, height }).into()
}

/// The schedule of `recipes`, whose results are checked too.
fn together(recipes: &[Recipe]) -> String {
    let (results, text) = scheduled(recipes);
    for (recipe, result) in recipes.iter().zip(results) {
        assert!(result == literally(recipe).samples(), "{text}");
    }
    text
}

fn chain(ops: impl IntoIterator<Item = Op>) -> String {
    together(&[source().finish(ops).unwrap()])
}

#[test]
fn crops_reach_the_decoder() {
    let recipe = jpeg().finish([crop(1, 2, 30, 40), crop(3, 4, 5, 6)]).unwrap();
    assert_eq!(together(&[recipe]), "Source 5x6x3 at 4,6; Crop 5x6x3 at 3,4; Crop 5x6x3 at 0,0");
}

#[test]
fn a_crop_passes_a_flip_but_not_a_step_that_sees_the_whole_image() {
    assert_eq!(
        chain([Contrast(2.0).into(), Brightness(2.0).into(), Transpose::MIRROR.into(), crop(0, 5, 10, 10)]),
        "Source 100x80x3 at 0,0; Contrast 100x80x3 at 0,0; Brightness 10x10x3 at 90,5; Transpose 10x10x3 at 0,5; \
         Crop 10x10x3 at 0,0"
    );
}

#[test]
fn a_crop_leaves_only_its_part_of_a_border() {
    let pad = Pad { sides: [10; 4], border: Border::Constant([0; 3]) };
    assert_eq!(
        chain([pad.into(), crop(4, 20, 50, 75)]),
        "Source 44x70x3 at 0,10; Pad 50x75x3 at 4,20; Crop 50x75x3 at 0,0"
    );
}

#[test]
fn a_cropped_filter_reads_only_what_is_under_the_window() {
    let halve = resize(source().shape(), Some(Filter::Bilinear), (50, 40), false);
    assert!(chain([halve.into(), crop(10, 10, 20, 20)]).starts_with("Source 42x42x3 at 19,19;"));
    assert!(chain([Sharpness(2.0).into(), crop(0, 10, 20, 20)]).starts_with("Source 21x22x3 at 0,9;"));
}

#[test]
fn each_input_gives_only_what_shows() {
    let paste = Paste { corner: (90, -70), size: (100, 80), color: None };
    let pasted = Recipe::combine(paste.into(), vec![source(), source()]).unwrap();
    assert_eq!(
        together(&[pasted.then(crop(80, 0, 15, 30)).unwrap()]),
        "Source 15x30x3 at 80,0; Source 5x10x3 at 0,70; Paste 15x30x3 at 80,0; Crop 15x30x3 at 0,0"
    );
}

#[test]
fn gray_keeps_one_plane_all_the_way_into_a_tensor() {
    let ops: [Op; 4] = [Convert::GRAY.into(), Convert::RGB.into(), Hue(3).into(), Sharpness(2.0).into()];
    let start = "Source 100x80x3 at 0,0; Convert 100x80x1 at 0,0; Sharpness 100x80x1 at 0,0";
    assert_eq!(chain(ops.clone()), format!("{start}; Convert 100x80x3 at 0,0"));
    let cast = normalize(3, Layout::Planar).into();
    assert_eq!(chain(ops.into_iter().chain([cast])), format!("{start}; Cast 100x80x3 at 0,0"));
}

#[test]
fn tables_fuse_with_each_other_and_with_the_output() {
    let ops: [Op; 2] = [Brightness(0.5).into(), LookUp::new(table_of(|value| !value)).into()];
    assert_eq!(chain(ops.clone()), "Source 100x80x3 at 0,0; LookUp 100x80x3 at 0,0");
    let cast = normalize(3, Layout::Planar).into();
    assert_eq!(chain(ops.into_iter().chain([cast])), "Source 100x80x3 at 0,0; Cast 100x80x3 at 0,0");
}

#[test]
fn moving_elements_of_any_type_is_moving_the_bytes_that_they_came_from() {
    let five = source().then(Permute(vec![0, 1, 2, 1, 0])).unwrap();
    for (recipe, layout) in [source(), five].iter().flat_map(|it| [(it, Layout::Planar), (it, Layout::Interleaved)]) {
        let cast = Op::from(normalize(recipe.shape().channels, layout));
        let turn = Op::from(Transpose { swaps: true, mirrors: true, flips: true });
        let before = recipe.finish([turn.clone(), crop(3, 4, 50, 60), cast.clone()]).unwrap();
        let after = recipe.finish([cast, turn, crop(3, 4, 50, 60)]).unwrap();
        assert!(scheduled(&[before]).0 == scheduled(&[after]).0);
    }
}

#[test]
fn consumers_that_are_computed_together_share_the_regions_that_they_need() {
    let shared = jpeg().then(Hue(9)).unwrap();
    let tiles = [0, 20].map(|x| shared.then(crop(x, 5, 10, 10)).unwrap());
    assert_eq!(together(&tiles), "Source 30x10x3 at 0,5; Hue 30x10x3 at 0,5; Crop 10x10x3 at 0,0; Crop 10x10x3 at 0,0");
}

#[test]
fn a_node_is_kept_for_consumers_that_wait() {
    let shared = jpeg().then(Hue(9)).unwrap();
    let [first, second] = [0, 20].map(|x| shared.then(crop(x, 5, 10, 10)).unwrap());
    assert_eq!(together(&[first]), "Source 100x80x3 at 0,0; Hue 100x80x3 at 0,0; Crop 10x10x3 at 0,0");
    assert_eq!(together(&[second]), "Kept 100x80x3 at 0,0; Crop 10x10x3 at 0,0");
}

#[test]
fn a_node_is_kept_once_consumers_come_one_by_one() {
    let shared = jpeg();
    drop(shared.then(Hue(9)));
    let starts = [0, 20, 40].map(|x| together(&[shared.then(crop(x, 5, 10, 10)).unwrap()]));
    let starts = starts.each_ref().map(|text| text.split(';').next().unwrap());
    assert_eq!(starts, ["Source 10x10x3 at 0,5", "Source 100x80x3 at 0,0", "Kept 100x80x3 at 0,0"]);
}

#[test]
fn what_only_copies_pixels_that_are_at_hand_is_not_kept() {
    let shared = source().then(Transpose::FLIP).unwrap();
    let tiles = [0, 20].map(|x| shared.then(crop(x, 0, 10, 10)).unwrap());
    assert!(together(&tiles[..1]).starts_with("Source 10x10x3 at 0,70;"));
}

#[test]
fn a_full_recipe_can_only_be_finished() {
    let full = (0..MAX_DEPTH).fold(source(), |recipe, _| recipe.then(Transpose::FLIP).unwrap());
    assert!(full.then(Transpose::FLIP).is_none());
    together(&[full.finish([normalize(3, Layout::Planar).into()]).unwrap()]);
}

#[test]
fn no_schedule_changes_a_bit_and_nor_does_avx2() {
    let mut random = Rng::with_seed(0);
    let mut uses = BTreeMap::<String, usize>::new();
    for _ in 0..1000 {
        let mut nodes = Vec::from_iter((0..random.usize(1..3)).map(|_| random_source(&mut random, 150)));
        // A node that gets a consumer in the second round is kept for the third.
        for _ in 0..3 {
            let views = Vec::from_iter((0..random.usize(1..3)).map(|_| random_view(&mut random, &mut nodes)));
            force_portable(true);
            let expected: Vec<_> = views.iter().map(|view| literally(view).samples().to_vec()).collect();
            force_portable(false);
            let (results, text) = scheduled(&views);
            assert!(results == expected, "{text}");
            for task in text.split("; ") {
                *uses.entry(task.split(' ').next().unwrap().into()).or_default() += 1;
            }
        }
    }
    // Beside the operators there are sources and kept nodes. One name is another's type, and one is only a probe.
    assert!(uses.len() == NAMES.len() && uses.values().all(|&count| count > 50), "{uses:?}");
}
