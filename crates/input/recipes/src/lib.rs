//! Computes recipes: a source of pixels and a short list of operators, written straight into batch memory.

pub mod batch;
pub mod budget;
pub mod cache;
pub mod op;
pub mod plan;
pub mod recipe;
pub mod rules;
pub mod slab;
pub mod source;
