//! Writes a query's rows, batch by batch, so that a result of any size needs little memory.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::json::writer::{JsonArray, WriterBuilder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::DataFusionError;
use tracewell_model::text::printable;
use unicode_width::UnicodeWidthStr;

use crate::Error;

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns for people.
    Table,
    /// CSV with a header. Text that a spreadsheet would run as a formula gets a leading apostrophe.
    Csv,
    /// One array of objects.
    Json,
    /// An Arrow IPC stream.
    Arrow,
}

/// How many of the first rows determine the widths of a table's columns.
const MEASURED_ROWS: usize = 1000;
/// A longer cell is not cut, but overflows its column.
const MAX_COLUMN_WIDTH: usize = 72;

pub fn write(
    format: Format,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, DataFusionError>>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let schema = plain_schema(schema);
    let mut batches = batches.map(|batch| cast_to_schema(&batch?, &schema)).peekable();
    // Most failures come with the first batch, and should not follow half a header.
    batches.next_if(Result::is_err).transpose()?;
    match format {
        Format::Table => table(&schema, batches, out),
        Format::Csv => csv(&schema, batches, out),
        Format::Json => {
            let mut writer =
                WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(out);
            batches.try_for_each(|batch| Ok::<_, Error>(writer.write(&batch?)?))?;
            writer.finish()?;
            Ok(writeln!(writer.into_inner())?)
        }
        Format::Arrow => {
            let mut writer = StreamWriter::try_new(out, &schema)?;
            batches.try_for_each(|batch| Ok::<_, Error>(writer.write(&batch?)?))?;
            Ok(writer.finish()?)
        }
    }
}

/// Replaces string views with plain strings, which every Arrow reader supports, and makes the
/// column names distinct, which JSON needs.
fn plain_schema(schema: &Schema) -> SchemaRef {
    let mut taken = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let mut name = field.name().clone();
        for suffix in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            name = format!("{}_{suffix}", field.name());
        }
        let is_view = *field.data_type() == DataType::Utf8View;
        Field::new(name, if is_view { DataType::Utf8 } else { field.data_type().clone() }, true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn cast_to_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, Error> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast(column, field.data_type()));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
}

pub fn cells(batch: &RecordBatch, null: &str) -> Result<Vec<Vec<String>>, Error> {
    let options = FormatOptions::new().with_null(null);
    let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let row = |row| columns.iter().map(|column| column.value(row).to_string()).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

fn csv(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    fn escape_formula(cell: &str) -> Cow<'_, [u8]> {
        let is_formula =
            cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
        if is_formula { format!("'{cell}").into_bytes().into() } else { cell.as_bytes().into() }
    }
    let mut writer = csv::Writer::from_writer(out);
    let mut write = |row: &[String]| {
        writer.write_record(row.iter().map(|cell| escape_formula(cell))).map_err(
            |error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            },
        )
    };
    write(&header(schema))?;
    for batch in batches {
        cells(&batch?, "")?.iter().try_for_each(|row| write(row))?;
    }
    Ok(writer.flush()?)
}

fn table(
    schema: &Schema,
    mut batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut rows = vec![header(schema)];
    while rows.len() < MEASURED_ROWS
        && let Some(batch) = batches.next()
    {
        rows.extend(cells(&batch?, "NULL")?);
    }
    let width =
        |column: usize| rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0);
    let widths: Vec<usize> =
        (0..schema.fields().len()).map(|column| width(column).min(MAX_COLUMN_WIDTH)).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());

    let mut write = |row: &Vec<String>| {
        let mut line = String::new();
        for ((cell, width), field) in row.iter().zip(&widths).zip(schema.fields()) {
            let cell = printable(cell);
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(if field.data_type().is_numeric() {
                [&*padding, &cell, "  "]
            } else {
                [&*cell, &padding, "  "]
            });
        }
        writeln!(out, "{}", line.trim_end())
    };
    rows.iter().try_for_each(&mut write)?;
    for batch in batches {
        cells(&batch?, "NULL")?.iter().try_for_each(&mut write)?;
    }
    Ok(())
}

fn header(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
