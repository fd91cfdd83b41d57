//! The records that name things, and that describe the machine and the data.

use super::decode::Record;
use super::tables::{Callee, Fact, Of, Tables};
use super::vocabulary::{Field as F, Kind};

pub(super) fn add(tables: &mut Tables, it: &Record) {
    let (id, space, field) = (it[F::UniqueId], it[F::FspaceId], it[F::FieldId] as u32);
    let mut text = |of, text: &str| _ = tables.texts.entry(of).or_insert_with(|| text.into());
    let mut name = |of| text(of, &it.text(F::Name));
    let mut fact = |fact| tables.facts.add(it[F::InstUid], fact);
    match it.kind {
        Kind::TaskKind if it[F::Overwrite] != 0 => {
            _ = tables.texts.insert(Of::RenamedTask(it[F::TaskId]), it.text(F::Name).into())
        }
        Kind::TaskKind => name(Of::Task(it[F::TaskId])),
        Kind::TaskVariant => name(Of::Variant(it[F::TaskId], it[F::VariantId] as u32)),
        Kind::MetaDesc => name(Of::MetaTask(it[F::Kind])),
        Kind::MapperCallDesc => name(Of::Callee(Callee::Mapper(it[F::Kind] as u32))),
        Kind::RuntimeCallDesc => name(Of::Callee(Callee::Runtime(it[F::Kind] as u32))),
        Kind::MapperName => name(Of::Mapper(it[F::MapperId] as u32, it[F::MapperProc])),
        Kind::OpDesc => name(Of::OperationKind(it[F::Kind])),
        Kind::Provenance => {
            text(Of::Callee(Callee::Application(it[F::Provenance])), &it.text(F::Prov))
        }
        Kind::BacktraceDesc => {
            text(Of::Backtrace(it[F::BacktraceId]), &frames(&it.text(F::Backtrace)))
        }

        Kind::ProcDesc => _ = tables.processors.insert(it[F::ProcId], it[F::Kind]),
        Kind::MemDesc => _ = tables.memories.insert(it[F::MemId], (it[F::Kind], it[F::Capacity])),
        Kind::ProcMDesc => {
            let nearest = tables.nearest.entry(it[F::MemId]).or_default();
            *nearest = (it[F::Bandwidth], it[F::ProcId]).max(*nearest);
        }

        Kind::FieldDesc => name(Of::Field(id, field)),
        Kind::FieldSpaceDesc => name(Of::FieldSpace(id)),
        Kind::IndexSpaceDesc => name(Of::IndexSpace(id)),
        Kind::PartDesc => name(Of::Partition(id)),
        Kind::LogicalRegionDesc => name(Of::Region(it[F::IspaceId], space, it[F::TreeId] as u32)),
        Kind::IndexSpacePointDesc | Kind::IndexSpaceRectDesc => text(Of::Bounds(id), &bounds(it)),
        Kind::IndexSpaceEmptyDesc => text(Of::Bounds(id), "empty"),
        Kind::IndexSpaceSizeDesc if it[F::IsSparse] != 0 => {
            text(Of::Sparsity(id), &format!("{} points", it[F::SparseSize]))
        }
        Kind::IndexSubSpaceDesc => tables.partitions.add(id, it[F::ParentId]),
        Kind::IndexPartitionDesc => tables.partitioned.add(id, it[F::ParentId]),

        Kind::PhysicalInstRegionDesc => {
            fact(Fact::Region { space: it[F::IspaceId], fields: space, tree: it[F::TreeId] as u32 })
        }
        Kind::PhysicalInstanceSpaces => fact(Fact::Extent(it[F::UnionSpace])),
        Kind::PhysicalInstLayoutDesc => fact(Fact::Field {
            space,
            field,
            alignment: (it[F::HasAlign] != 0).then(|| it[F::AlignDesc] as u32),
        }),
        Kind::PhysicalInstDimOrderDesc => {
            fact(Fact::Dimension { place: it[F::Dim] as u32, kind: it[F::DimKind] as u32 })
        }
        _ => {}
    }
}

/// `[0..9, 0..4]`, with both ends included, or `[3, 4]` for a point.
fn bounds(it: &Record) -> String {
    let values = it.bytes(F::Rem).as_chunks().0;
    let value = |at: usize| values.get(at).map(|&bytes| i64::from_le_bytes(bytes));
    let dimension = |at| {
        let low = value(at)?;
        Some(
            value(it.max_dim + at).map_or_else(|| low.to_string(), |high| format!("{low}..{high}")),
        )
    };
    format!(
        "[{}]",
        (0..it.max_dim.min(it[F::Dim] as usize))
            .map_while(dimension)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// A backtrace without its heading, colours and folders, which are most of it.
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
