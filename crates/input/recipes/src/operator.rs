//! What every operator provides.

use std::any::{Any, type_name};
use std::fmt::{self, Debug, Write};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use stoker_kernels::codec::Unusual;
use stoker_kernels::image::color::Table;
use stoker_kernels::image::{Image, Rect};
use twox_hash::XxHash3_128;

use crate::shape::Shape;

/// One step, with its parameters. It is plain data: its result depends only on its fields and its inputs. Its
/// derived [`Debug`] text stands for it in the cache's keys.
///
/// Only [`output`](Self::output) may refuse a shape. The other methods are given only inputs that it accepted, or a gray
/// image in place of RGB where [`Gray`] allows that.
pub trait Operator: Any + Debug + Send + Sync {
    /// The shape that it makes of `inputs`, or `None` if it can't take them or its own parameters.
    fn output(&self, inputs: &[Shape]) -> Option<Shape>;

    /// What the schedule may assume.
    fn properties(&self) -> Properties;

    /// The region of input `index` that `region` of the output needs, which is never empty. This is not asked of an
    /// operator whose reach is [`Reach::Whole`].
    fn needs(&self, region: Rect, _inputs: &[Shape], _index: usize) -> Rect {
        region
    }

    /// Given what [`compute`](Self::compute) will be, refuses values for which it might not match its library. The
    /// stock calls are then made instead.
    fn check(&self, _image: &Image, _call: &Call) -> Result<(), Unusual> {
        Ok(())
    }

    /// Makes exactly `call.region` of the output. `image` is exactly what that needs of the first input.
    fn compute(&self, image: Image, call: &Call) -> Image;

    /// Like [`compute`](Self::compute), but into `out`. An operator that often comes last saves the copy.
    fn write(&self, image: Image, call: &Call, out: &mut [u8]) {
        out.copy_from_slice(self.compute(image, call).samples());
    }

    /// Turns the whole input into the output where it lies, for an operator that [edits](Properties::edits).
    fn edit(&self, _shape: Shape, _bytes: &mut [u8]) {
        unreachable!("{} does not edit", self.name());
    }

    /// The table that it amounts to, if it maps each byte alone.
    fn table(&self) -> Option<Table> {
        None
    }

    /// The name of its type.
    fn name(&self) -> &'static str {
        type_name::<Self>().rsplit("::").next().unwrap_or_default()
    }
}

/// What an operator is given beside its first input.
pub struct Call<'a> {
    /// What is needed of the other inputs.
    pub others: &'a [Image],
    /// The shapes of all the inputs, whole.
    pub inputs: &'a [Shape],
    /// The shape of the output, whole.
    pub output: Shape,
    /// The part of the output to make.
    pub region: Rect,
}

/// How much of its output an operator must make to get a region of it right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Only that region.
    Exact,
    /// This many more pixels on each side, since it treats the edge of a region as the edge of the image.
    Margin(usize),
    /// All of it, from all of its inputs.
    Whole,
}

/// What an operator does with an RGB image whose channels are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gray {
    /// It may make them differ, or it needs all three.
    Lost,
    /// They stay equal, and given one of them it makes one.
    Kept,
    /// It changes no value.
    Unchanged,
    /// Given one of them, it makes all of its output.
    Widened,
}

/// What is true of an operator. Start from a constant, and change what differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Properties {
    /// See [`Reach`].
    pub reach: Reach,
    /// See [`Gray`].
    pub gray: Gray,
    /// It has one input and costs about as much as copying it, so its result is not worth keeping for its own sake.
    pub is_cheap: bool,
    /// It has one input of its output's shape, and provides [`Operator::edit`].
    pub edits: bool,
}

impl Properties {
    /// Right for any operator.
    pub const WHOLE: Self = Self { reach: Reach::Whole, gray: Gray::Lost, is_cheap: false, edits: false };
    /// For one that can make any region alone.
    pub const EXACT: Self = Self { reach: Reach::Exact, ..Self::WHOLE };

    /// The same, but it keeps gray if its `parameter` for each channel is the same.
    pub fn gray_if_alike<T: PartialEq>(self, [red, green, blue]: &[T; 3]) -> Self {
        Self { gray: if red == green && green == blue { Gray::Kept } else { Gray::Lost }, ..self }
    }
}

/// The one input, if there is only one.
pub fn single(inputs: &[Shape]) -> Option<Shape> {
    if let &[input] = inputs { Some(input) } else { None }
}

/// The one input, if it [is gray or RGB](Shape::is_gray_or_rgb).
pub fn gray_or_rgb(inputs: &[Shape]) -> Option<Shape> {
    single(inputs).filter(|input| input.is_gray_or_rgb())
}

/// The longest text that is hashed. Writing more would take a good part of the time that an entry saves.
const MOST_TEXT: usize = 24 << 10;
/// Text that may be the same for different values: a NaN's bits, an image's pixels, an address and fields left out.
const INCOMPLETE: [&str; 4] = ["NaN", " starting [", "0x", ".. }"];

struct Described<T: ?Sized> {
    path: &'static str,
    digest: OnceLock<Option<u128>>,
    operator: T,
}

/// Any operator. Cloning one is cheap.
#[derive(Clone)]
pub struct Op(Arc<Described<dyn Operator>>);

struct ShortText(String);

impl Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MOST_TEXT { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Op {
    /// The operator, if it has this type.
    pub fn downcast<T: Operator>(&self) -> Option<&T> {
        (&self.0.operator as &dyn Any).downcast_ref()
    }

    /// A hash of its type and all its parameters. Without one, neither its result nor a later one is cached.
    pub fn digest(&self) -> Option<u128> {
        *self.0.digest.get_or_init(|| {
            let mut text = ShortText(String::with_capacity(256));
            write!(text, "{self:?}").ok()?;
            (!INCOMPLETE.iter().any(|sign| text.0.contains(sign))).then(|| XxHash3_128::oneshot(text.0.as_bytes()))
        })
    }
}

impl Debug for Op {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {:?}", self.0.path, &self.0.operator)
    }
}

impl<T: Operator> From<T> for Op {
    fn from(operator: T) -> Self {
        Self(Arc::new(Described { path: type_name::<T>(), digest: OnceLock::new(), operator }))
    }
}

impl Deref for Op {
    type Target = dyn Operator;

    fn deref(&self) -> &Self::Target {
        &self.0.operator
    }
}
