//! The tables of stored traces, streamed from their files.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::add;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::Expr;
use tracewell_formats::{Rows, Stored};
use tracewell_model::{Problem, Trace};

use crate::tables::Make;

/// What is known only once each file's events have been read.
pub struct Survey {
    /// What to add to the clock offset of each source.
    pub offsets: Vec<i64>,
    /// All that a load would report.
    pub problems: Vec<Problem>,
}

/// Makes a [`Survey`], or says why it cannot.
pub type Surveyor = Box<dyn Fn() -> Result<Survey, String> + Send + Sync>;

pub(crate) struct Files {
    stored: Stored,
    surveyor: Surveyor,
    surveyed: OnceLock<Result<Survey, String>>,
}

impl Files {
    pub fn new(stored: Stored, surveyor: Surveyor) -> Self {
        Self { stored, surveyor, surveyed: OnceLock::new() }
    }

    /// A trace with only the small tables.
    fn head(&self, is_surveyed: bool) -> Result<Arc<Trace>> {
        let (mut trace, head) = (empty()?, &self.stored.head);
        (trace.sources, trace.processes, trace.tracks) =
            (head.sources.clone(), head.processes.clone(), head.tracks.clone());
        if is_surveyed {
            let survey = self.surveyed.get_or_init(&self.surveyor).as_ref();
            let survey = survey.map_err(|error| DataFusionError::Execution(error.clone()))?;
            trace.shift_sources(|source| survey.offsets.get(source as usize).copied());
            trace.problems.clone_from(&survey.problems);
        }
        Ok(Arc::new(trace))
    }
}

/// A trace with nothing in it, whose tables have the same columns as any other's.
pub(crate) fn empty() -> Result<Trace> {
    Trace::build(Vec::new()).map_err(|error| DataFusionError::External(error.into()))
}

pub(crate) struct Table {
    pub files: Arc<Files>,
    pub name: &'static str,
    pub make: Make,
    pub schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        let projection = projection.unwrap_or(&all);
        let schema = Arc::new(self.schema.project(projection)?);
        let shares = match self.files.stored.groups(self.name) {
            Some(groups) if groups.is_empty() => vec![Share::Groups(groups)],
            Some(groups) => {
                let each = groups.len().div_ceil(session.config().target_partitions());
                groups.chunks(each).map(|it| Share::Groups(it.to_vec())).collect()
            }
            None => {
                let is_surveyed =
                    self.name == "problem" || schema.column_with_name("clock_offset_ns").is_some();
                let table = (self.make)(&self.files.head(is_surveyed)?)?;
                vec![Share::Made(table.stored.project(projection)?)]
            }
        };
        let partition = |share| {
            Arc::new(Partition { files: self.files.clone(), schema: schema.clone(), share }) as _
        };
        let partitions = shares.into_iter().map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, limit)?))
    }
}

enum Share {
    Groups(Vec<Rows>),
    Made(RecordBatch),
}

struct Partition {
    files: Arc<Files>,
    schema: SchemaRef,
    share: Share,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (files, schema) = (self.files.clone(), self.schema.clone());
        let batches: Box<dyn Iterator<Item = _> + Send> = match &self.share {
            Share::Made(batch) => Box::new([Ok(batch.clone())].into_iter()),
            Share::Groups(groups) => {
                Box::new(groups.clone().into_iter().map(move |it| read(&files.stored, it, &schema)))
            }
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}

fn read(stored: &Stored, rows: Rows, schema: &Arc<Schema>) -> Result<RecordBatch> {
    let names: Vec<&str> = schema.fields().iter().map(|it| it.name().as_str()).collect();
    let batch = stored.read(rows, &names);
    let batch = batch.map_err(|error| DataFusionError::Execution(error.to_string()))?;
    let columns = schema.fields().iter().map(|field| -> Result<ArrayRef> {
        let column = &batch[field.name()];
        Ok(match stored.first_id(rows, field.name()) {
            0 => cast(column, field.data_type())?,
            first => add(column, &Int32Array::new_scalar(first))?,
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Partition")
    }
}
