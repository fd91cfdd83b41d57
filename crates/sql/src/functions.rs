//! `arg`, and the look-ups that turn stored ids into the columns that users see.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringViewArray};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, create_udf,
};
use datafusion::prelude::{Expr, col};
use tracewell_model::{Trace, json};

/// `arg(args, key)`: one argument as text, or null.
pub fn arg() -> ScalarUDF {
    let find = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let rows = arrays[0].as_string_view().iter().zip(arrays[1].as_string_view());
        let values: StringViewArray = rows.map(|(args, key)| json::lookup(args?, key?)).collect();
        Ok(ColumnarValue::Array(Arc::new(values)))
    };
    create_udf(
        "arg",
        vec![DataType::Utf8View; 2],
        DataType::Utf8View,
        Volatility::Immutable,
        Arc::new(find),
    )
}

/// What to find for an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    Name,
    Category,
    Kind,
    FrameName,
    FrameFile,
    TrackName,
    Args,
    Lane,
}

impl Lookup {
    /// This look-up, applied to a column of ids.
    pub fn of(self, trace: &Arc<Trace>, column: &str) -> Expr {
        let function = Function {
            lookup: self,
            name: format!("{self:?}").to_lowercase(),
            signature: Signature::exact(vec![DataType::Int32], Volatility::Immutable),
            trace: trace.clone(),
            texts: OnceLock::new(),
        };
        ScalarUDF::new_from_impl(function).call(vec![col(column)])
    }
}

struct Function {
    lookup: Lookup,
    name: String,
    signature: Signature,
    trace: Arc<Trace>,
    /// The text of each id.
    texts: OnceLock<StringViewArray>,
}

impl Function {
    fn texts<'a>(
        &self,
        texts: impl Iterator<Item = Option<&'a str>>,
        ids: &Int32Array,
    ) -> Result<ArrayRef> {
        Ok(take(self.texts.get_or_init(|| texts.collect()), ids, None)?)
    }

    /// Reads in the order of the file, so that each block is inflated once.
    fn args(&self, events: &Int32Array) -> ArrayRef {
        let mut order: Vec<usize> = (0..events.len()).filter(|&row| events.is_valid(row)).collect();
        order.sort_by_key(|&row| events.value(row));
        let mut reader = self.trace.args.reader();
        let mut args = vec![None; events.len()];
        for row in order {
            args[row] = reader.json(events.value(row) as u32);
        }
        Arc::new(StringViewArray::from(args))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.lookup == Lookup::Lane { DataType::Int32 } else { DataType::Utf8View })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ids = call.args[0].to_array(call.number_rows)?;
        let ids = ids.as_primitive::<Int32Type>();
        let trace = &*self.trace;
        let (labels, frames) = (trace.names.labels().iter(), trace.frames.iter());
        let text = |id| Some(trace.names.strings.get(id));
        let unless_empty = |id| text(id).filter(|text| !text.is_empty());
        Ok(ColumnarValue::Array(match self.lookup {
            Lookup::Name => self.texts(labels.map(|label| text(label.name)), ids)?,
            Lookup::Category => {
                self.texts(labels.map(|label| unless_empty(label.category)), ids)?
            }
            Lookup::Kind => self.texts(labels.map(|label| Some(label.kind.as_str())), ids)?,
            Lookup::FrameName => self.texts(frames.map(|frame| text(frame.name)), ids)?,
            Lookup::FrameFile => self.texts(frames.map(|frame| unless_empty(frame.file)), ids)?,
            Lookup::TrackName => {
                self.texts(trace.tracks.iter().map(|track| track.name.as_deref()), ids)?
            }
            Lookup::Args => self.args(ids),
            Lookup::Lane => {
                let lane = |id| trace.rows.get(trace.row_of(id as u32)).map(|row| row.lane as i32);
                Arc::new(ids.unary_opt::<_, Int32Type>(lane))
            }
        }))
    }
}

// A database holds one trace, so the look-up alone tells two functions apart.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.lookup == other.lookup
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lookup.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.lookup.fmt(formatter)
    }
}
