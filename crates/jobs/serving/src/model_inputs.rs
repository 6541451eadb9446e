//! What a model takes, and whether another would take the same requests.

use std::collections::BTreeMap;
use std::fmt;

use axum::body::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use stoker_diagnostic::Diagnostic;

use crate::replica_set::Backend;

const LARGEST_METADATA: usize = 16 << 20;

/// These follow TensorFlow Serving's metadata, which has every signature.
#[derive(Deserialize)]
struct Input {
    dtype: String,
    tensor_shape: Shape,
}

#[derive(Deserialize)]
struct Shape {
    dim: Vec<Dimension>,
    unknown_rank: bool,
}

#[derive(Deserialize)]
struct Dimension {
    /// "-1" is any.
    size: String,
}

#[derive(Deserialize)]
struct Signature {
    inputs: BTreeMap<String, Input>,
}

/// For each of a model's signatures.
#[derive(Deserialize)]
pub struct ModelInputs(BTreeMap<String, Signature>);

impl Input {
    fn covers(&self, old: &Self) -> bool {
        let (shape, old_shape) = (&self.tensor_shape, &old.tensor_shape);
        let has_rank = !old_shape.unknown_rank && shape.dim.len() == old_shape.dim.len();
        let has_sizes = shape.dim.iter().zip(&old_shape.dim).all(|(new, old)| new.size == "-1" || new.size == old.size);
        self.dtype == old.dtype && (shape.unknown_rank || (has_rank && has_sizes))
    }
}

impl Signature {
    fn covers(&self, old: &Self) -> bool {
        self.inputs.keys().eq(old.inputs.keys())
            && self.inputs.values().zip(old.inputs.values()).all(|(new, old)| new.covers(old))
    }
}

/// Such as `x float[-1, 3] and mask bool[-1]`.
impl fmt::Display for Signature {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(name, Input { dtype, tensor_shape: shape }): (&String, &Input)| {
            let sizes = Vec::from_iter(shape.dim.iter().map(|it| it.size.as_str())).join(", ");
            let element = dtype.trim_start_matches("DT_").to_lowercase();
            format!("{name} {element}[{}]", if shape.unknown_rank { "..." } else { &sizes })
        };
        let inputs = Vec::from_iter(self.inputs.iter().map(describe)).join(" and ");
        output.write_str(if inputs.is_empty() { "nothing" } else { &inputs })
    }
}

impl ModelInputs {
    /// Asks a healthy replica, which was started with these arguments.
    pub async fn of(backend: &Backend, arguments: &[String]) -> Result<Self, Diagnostic> {
        let name = arguments.iter().find_map(|it| it.strip_prefix("--name=")).unwrap_or_default();
        let path = format!("/v1/models/{}/metadata", utf8_percent_encode(name, NON_ALPHANUMERIC));
        let read = async {
            let body = axum::body::to_bytes(Body::new(backend.get(&path).await?.into_body()), LARGEST_METADATA).await?;
            let answer: serde_json::Value = serde_json::from_slice(&body)?;
            Ok::<_, axum::BoxError>(Self::deserialize(&answer["metadata"]["signature_def"]["signature_def"])?)
        };
        read.await.map_err(|error| Diagnostic::new("did not say what its model takes").source(error))
    }

    /// Says why a request that `old` takes could be refused.
    pub fn check_replaces(&self, old: &Self) -> Result<(), Diagnostic> {
        old.0.iter().try_for_each(|(name, before)| match self.0.get(name) {
            Some(new) if new.covers(before) => Ok(()),
            Some(new) if old.0.len() == 1 => {
                Err(format!("the new model takes {new}, and the old one takes {before}").into())
            }
            Some(new) => Err(format!("the new model's {name} takes {new}, and the old one's takes {before}").into()),
            None => Err(format!("the new model lacks the signature {name}").into()),
        })
    }
}
