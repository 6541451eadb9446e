//! Each rule alone, and all of them on random recipes.

mod support;

use std::sync::Arc;

use fastrand::Rng;
use stoker_kernels::cpu::force_portable;
use stoker_kernels::image::Rect;
use stoker_kernels::image::color::table_of;
use stoker_kernels::image::geometry::Border;
use stoker_kernels::image::resize::Filter;
use stoker_kernels::image::tensor::Layout;
use stoker_recipes::op::{Op, Shape};
use stoker_recipes::plan::{Output, Plan};
use stoker_recipes::rules::*;
use support::*;

const SOURCE: Shape = Shape { width: 100, height: 80, channels: 3 };

fn rect(x: usize, y: usize, width: usize, height: usize) -> Rect {
    Rect { x, y, width, height }
}

fn after(rule: Rule, ops: &[Op], output: Output) -> Plan {
    let mut plan = Plan { region: SOURCE.bounds(), channels: 3, ops: ops.to_vec(), output };
    while rule(&mut plan) {}
    plan
}

#[test]
fn a_leading_crop_is_decoded() {
    let plan = after(crop_during_decode, &[Op::Crop(rect(1, 2, 30, 40)), Op::Mirror], Output::Pixels);
    assert_eq!((plan.region, plan.ops), (rect(1, 2, 30, 40), vec![Op::Mirror]));
}

#[test]
fn crops_merge_and_whole_ones_go() {
    let ops = [Op::Crop(rect(1, 2, 30, 40)), Op::Crop(rect(3, 4, 5, 6)), Op::Flip, Op::Crop(rect(0, 0, 5, 6))];
    assert_eq!(after(merge_crops, &ops, Output::Pixels).ops, [Op::Crop(rect(4, 6, 5, 6)), Op::Flip]);
}

#[test]
fn a_crop_passes_a_flip_but_not_a_step_that_sees_the_whole_image() {
    let ops = [Op::Contrast(2.0), Op::Mirror, Op::Hue(9), Op::Crop(rect(0, 5, 10, 10))];
    let expected = [Op::Contrast(2.0), Op::Crop(rect(90, 5, 10, 10)), Op::Mirror, Op::Hue(9)];
    assert_eq!(after(crop_early, &ops, Output::Pixels).ops, expected);
}

#[test]
fn a_crop_leaves_only_its_part_of_a_border() {
    let black = Border::Constant([0; 3]);
    let ops = [Op::Pad([10, 10, 10, 10], black), Op::Crop(rect(4, 20, 50, 75))];
    let expected = [Op::Crop(rect(0, 10, 44, 70)), Op::Pad([6, 0, 0, 5], black)];
    assert_eq!(after(crop_before_pad, &ops, Output::Pixels).ops, expected);
}

#[test]
fn a_cropped_resize_reads_only_what_is_under_the_window() {
    let [_, halve] = resize(SOURCE, Filter::Bilinear, (50, 40), false);
    let plan = after(narrow_resize, &[halve, Op::Crop(rect(10, 10, 20, 20))], Output::Pixels);
    assert_eq!((plan.ops.len(), &plan.ops[0]), (2, &Op::Crop(rect(19, 19, 42, 42))));
}

#[test]
fn gray_keeps_one_plane_all_the_way_into_a_tensor() {
    let ops = [Op::ToGray, Op::ToRgb, Op::Hue(3), Op::Sharpness(2.0)];
    assert_eq!(after(stay_gray, &ops, Output::Pixels).ops, [Op::ToGray, Op::Sharpness(2.0), Op::ToRgb]);
    assert_eq!(after(stay_gray, &ops, normalized(3, Layout::Planar)).ops, [Op::ToGray, Op::Sharpness(2.0)]);
}

#[test]
fn tables_fuse_with_each_other_and_with_the_output() {
    let ops = [Op::Brightness(0.5), Op::Table(Arc::new(table_of(|value| !value)))];
    assert_eq!(after(fuse_tables, &ops, Output::Pixels).ops, [Op::Table(Arc::new(table_of(|value| !(value / 2))))]);
    assert_eq!(after(fuse_tables, &ops, normalized(3, Layout::Planar)).ops, []);
}

#[test]
fn no_rule_changes_a_bit_and_nor_does_avx2() {
    let mut random = Rng::with_seed(0);
    let mut uses = [0; RULES.len()];
    for _ in 0..5000 {
        let source = random_source(&mut random, 200);
        let (recipe, output) = random_view(&mut random, source);
        let mut plan = Plan::new(&recipe, output);
        force_portable(true);
        let expected = result_of(&recipe, &plan);
        force_portable(false);
        assert!(result_of(&recipe, &plan) == expected, "AVX2 changed {:?}", recipe.ops());
        while let Some(index) = RULES.iter().position(|rule| rule(&mut plan)) {
            assert!(result_of(&recipe, &plan) == expected, "rule {index} changed {:?}", recipe.ops());
            uses[index] += 1;
        }
    }
    assert!(uses.iter().all(|&count| count > 50), "{uses:?}");
}
