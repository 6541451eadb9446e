//! An image that has been described: a recipe, and the form of array that it stands for.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use stoker_kernels::image::Image;
use stoker_kernels::image::tensor::{Elements, Layout, Patch};
use stoker_recipes::op::{Op, Shape};
use stoker_recipes::plan::{Output, Plan};
use stoker_recipes::recipe::{MAX_OPS, Recipe};
use stoker_recipes::rules::simplify;
use stoker_recipes::source::Source;
use stoker_values::{Array, Deferred, Dtype, Flavor, Value};

use super::decode::Retry;
use crate::{Outcome, expected};

/// For one and for three channels, the table that leaves bytes as they are.
static UNCHANGED: LazyLock<[Arc<Elements>; 2]> = LazyLock::new(|| {
    [1, 3]
        .map(|channels| Arc::new(Elements::new(1, (0..=255).cycle().take(256 * channels).collect()).expect("a table")))
});

/// How pixels become an array.
#[derive(Clone)]
pub struct Form {
    pub dtype: Dtype,
    pub layout: Layout,
    pub elements: Arc<Elements>,
    pub patches: Vec<Arc<Patch>>,
}

#[derive(Clone)]
pub struct Picture {
    recipe: Recipe,
    /// With none, it is `[height, width, channel]` bytes.
    pub form: Option<Form>,
    /// For a file that proves damaged when it is decoded.
    retry: Option<Arc<Retry>>,
}

/// Pixels from `[height, width]` or `[height, width, channel]` bytes.
pub fn image_of(array: &Array) -> Option<Image> {
    let shape = match *array.shape() {
        [height, width] => Shape { width, height, channels: 1 },
        [height, width, channels @ (1 | 3)] => Shape { width, height, channels },
        _ => return None,
    };
    (array.dtype() == Dtype::U8 && shape.is_valid())
        .then(|| Image::from_interleaved(array.bytes(), shape.width, shape.height, shape.channels, shape.channels))
}

impl Picture {
    pub fn new(source: Source, retry: Option<Retry>) -> Self {
        Self { recipe: Recipe::new(source), form: None, retry: retry.map(Arc::new) }
    }

    /// The picture that `value` is, if it has not been computed.
    pub fn within(value: &Value) -> Option<&Self> {
        let Value::Deferred(deferred) = value else { return None };
        (&**deferred as &dyn Any).downcast_ref()
    }

    /// An image in 8-bit pixels, computed or not.
    pub fn of(value: &Value) -> Outcome<Self> {
        if let Some(picture) = Self::within(value).filter(|picture| picture.form.is_none()) {
            return Ok(picture.clone());
        }
        if let Some(image) = value.to_array().ok().as_ref().and_then(image_of) {
            return Ok(Self::new(Source::from_pixels(image), None));
        }
        let wrong = expected("a uint8 image of shape [height, width, 1 or 3]", value);
        let hint = match value.plain() {
            Value::Bytes(_) => "put image.Decode() before this step",
            Value::Array(array) if array.flavor == Flavor::Pillow => "convert the image to RGB or L",
            Value::Array(array) if array.shape().len() == 4 => "put this step before batch()",
            Value::Array(_) | Value::Deferred(_) => "put this step before ToTensor",
            _ => return Err(wrong),
        };
        Err(wrong.hint(hint))
    }

    pub fn size(&self) -> Shape {
        self.recipe.shape()
    }

    pub fn form(&self) -> Form {
        self.form.clone().unwrap_or_else(|| Form {
            dtype: Dtype::U8,
            layout: Layout::Interleaved,
            elements: Arc::clone(&UNCHANGED[usize::from(self.size().channels > 1)]),
            patches: Vec::new(),
        })
    }

    pub fn then(&mut self, ops: impl IntoIterator<Item = Op>) -> Outcome {
        for op in ops {
            if self.recipe.ops().len() == MAX_OPS {
                *self = self.computed()?;
            }
            let Shape { width, height, .. } = self.size();
            let refused =
                || format!("an image of {width}×{height} is too small for this step, or would become too large");
            self.recipe = self.recipe.then([op]).ok_or_else(refused)?;
        }
        Ok(())
    }

    /// The simplified plan for `output`, and the pixels that it starts from.
    fn start(&self, output: Output) -> Outcome<(Plan, Image)> {
        let plan = simplify(Plan::new(&self.recipe, output));
        let image = match (self.recipe.source().read(plan.region, None, false), &self.retry) {
            (Ok(read), _) => read.image,
            (Err(_), Some(retry)) => retry.read(self.recipe.source().shape(), plan.region)?,
            (Err(reason), None) => return Err(format!("it is a {reason}").into()),
        };
        Ok((plan, image))
    }

    fn computed(&self) -> Outcome<Self> {
        let (plan, mut image) = self.start(Output::Pixels)?;
        plan.ops.iter().for_each(|op| op.apply(&mut image));
        Ok(Self { form: self.form.clone(), ..Self::new(Source::from_pixels(image.trimmed()), None) })
    }
}

impl Deferred for Picture {
    fn dtype(&self) -> Dtype {
        self.form.as_ref().map_or(Dtype::U8, |form| form.dtype)
    }

    fn shape(&self) -> Vec<usize> {
        let Shape { width, height, channels } = self.size();
        match &self.form {
            Some(Form { layout: Layout::Planar, .. }) => vec![channels, height, width],
            _ => vec![height, width, channels],
        }
    }

    fn write(&self, out: &mut [u8]) -> Outcome {
        let Form { elements, layout, patches, .. } = self.form();
        let (plan, image) = self.start(Output::Tensor { elements, layout, patches })?;
        plan.run(image, out);
        Ok(())
    }

    fn settled(&self) -> Outcome<Option<(Value, usize)>> {
        Ok(Some((self.computed()?.into(), self.size().bytes())))
    }
}

impl From<Picture> for Value {
    fn from(picture: Picture) -> Self {
        Self::Deferred(Arc::new(picture))
    }
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Picture {:?}", self.size())
    }
}
