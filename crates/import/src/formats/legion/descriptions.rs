//! The records that name things, and that describe the machine and the data.

use super::decode::Record;
use super::tables::{Callee, Fact, Subject, Tables};
use super::vocabulary::{Field as F, Kind};

pub(super) fn add(tables: &mut Tables, record: &Record) {
    let (id, space, field) = (record[F::UniqueId], record[F::FspaceId], record[F::FieldId] as u32);
    let mut text = |of, text: &str| _ = tables.texts.entry(of).or_insert_with(|| text.into());
    let mut name = |of| text(of, &record.text(F::Name));
    let mut fact = |fact| tables.facts.add(record[F::InstUid], fact);
    match record.kind {
        Kind::TaskKind if record[F::Overwrite] != 0 => {
            _ = tables
                .texts
                .insert(Subject::RenamedTask(record[F::TaskId]), record.text(F::Name).into())
        }
        Kind::TaskKind => name(Subject::Task(record[F::TaskId])),
        Kind::TaskVariant => name(Subject::Variant(record[F::TaskId], record[F::VariantId] as u32)),
        Kind::MetaDesc => name(Subject::MetaTask(record[F::Kind])),
        Kind::MapperCallDesc => name(Subject::Callee(Callee::Mapper(record[F::Kind] as u32))),
        Kind::RuntimeCallDesc => name(Subject::Callee(Callee::Runtime(record[F::Kind] as u32))),
        Kind::MapperName => {
            name(Subject::Mapper(record[F::MapperId] as u32, record[F::MapperProc]))
        }
        Kind::OpDesc => name(Subject::OperationKind(record[F::Kind])),
        Kind::Provenance => {
            text(Subject::Callee(Callee::Application(record[F::Provenance])), &record.text(F::Prov))
        }
        Kind::BacktraceDesc => {
            text(Subject::Backtrace(record[F::BacktraceId]), &frames(&record.text(F::Backtrace)))
        }

        Kind::ProcDesc => _ = tables.processors.insert(record[F::ProcId], record[F::Kind]),
        Kind::MemDesc => {
            _ = tables.memories.insert(record[F::MemId], (record[F::Kind], record[F::Capacity]))
        }
        Kind::ProcMDesc => {
            let nearest = tables.nearest.entry(record[F::MemId]).or_default();
            *nearest = (record[F::Bandwidth], record[F::ProcId]).max(*nearest);
        }

        Kind::FieldDesc => name(Subject::Field(id, field)),
        Kind::FieldSpaceDesc => name(Subject::FieldSpace(id)),
        Kind::IndexSpaceDesc => name(Subject::IndexSpace(id)),
        Kind::PartDesc => name(Subject::Partition(id)),
        Kind::LogicalRegionDesc => {
            name(Subject::Region(record[F::IspaceId], space, record[F::TreeId] as u32))
        }
        Kind::IndexSpacePointDesc | Kind::IndexSpaceRectDesc => {
            text(Subject::Bounds(id), &bounds(record))
        }
        Kind::IndexSpaceEmptyDesc => text(Subject::Bounds(id), "empty"),
        Kind::IndexSpaceSizeDesc if record[F::IsSparse] != 0 => {
            text(Subject::Sparsity(id), &format!("{} points", record[F::SparseSize]))
        }
        Kind::IndexSubSpaceDesc => tables.partitions.add(id, record[F::ParentId]),
        Kind::IndexPartitionDesc => tables.partitioned.add(id, record[F::ParentId]),

        Kind::PhysicalInstRegionDesc => fact(Fact::Region {
            space: record[F::IspaceId],
            fields: space,
            tree: record[F::TreeId] as u32,
        }),
        Kind::PhysicalInstanceSpaces => fact(Fact::Extent(record[F::UnionSpace])),
        Kind::PhysicalInstLayoutDesc => fact(Fact::Field {
            space,
            field,
            alignment: (record[F::HasAlign] != 0).then(|| record[F::AlignDesc] as u32),
        }),
        Kind::PhysicalInstDimOrderDesc => fact(Fact::Dimension {
            position: record[F::Dim] as u32,
            kind: record[F::DimKind] as u32,
        }),
        _ => {}
    }
}

/// `[0..9, 0..4]`, with both ends included, or `[3, 4]` for a point.
fn bounds(record: &Record) -> String {
    let values = record.bytes(F::Rem).as_chunks().0;
    let value = |at: usize| values.get(at).map(|&bytes| i64::from_le_bytes(bytes));
    let dimension = |at| {
        let low = value(at)?;
        Some(
            value(record.max_dim + at)
                .map_or_else(|| low.to_string(), |high| format!("{low}..{high}")),
        )
    };
    format!(
        "[{}]",
        (0..record.max_dim.min(record[F::Dim] as usize))
            .map_while(dimension)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// A backtrace without its heading, colours and directories, which are most of it.
fn frames(backtrace: &str) -> String {
    let frame = |line: &str| {
        let mut parts = line.split('\x1b');
        let plain: String = parts
            .next()
            .into_iter()
            .chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest)))
            .collect();
        let words = plain.split_whitespace().map(|word| {
            if word.starts_with('/') { word.rsplit('/').next().unwrap_or(word) } else { word }
        });
        words.collect::<Vec<_>>().join(" ")
    };
    backtrace
        .lines()
        .filter(|line| !line.starts_with("stack trace:"))
        .map(frame)
        .collect::<Vec<_>>()
        .join("\n")
}
