//! An event's debug annotations and source location, as arguments.

use tracewell_io::json::{Object, put, put_float, shared_text};
use tracewell_io::protobuf::Field;
use tracewell_model::json;

use super::sequence::Sequence;
use crate::schema::perfetto::table;

const MAX_DEPTH: usize = 64;

/// Adds a `DebugAnnotation` as a member.
#[inline]
pub(super) fn add(annotation: Field, sequence: &Sequence, args: &mut Object) {
    member(annotation, sequence, args, 0);
}

fn member(annotation: Field, sequence: &Sequence, args: &mut Object, depth: usize) {
    let out = match annotation.fields().find(|field| matches!(field.number, 1 | 10)) {
        Some(name) if name.is_bytes => args.key(json::quote(&name.text()).as_bytes()),
        id => args.key(
            id.and_then(|id| sequence.get(table::ANNOTATION_NAMES, id.value))
                .map_or(b"\"\"", |name| name.bytes),
        ),
    };
    value(annotation, sequence, out, depth);
}

fn value(annotation: Field, sequence: &Sequence, out: &mut Vec<u8>, depth: usize) {
    let all = |number| annotation.fields().filter(move |field| field.number == number);
    let Some(field) = annotation
        .fields()
        .find(|field| matches!(field.number, 2..=9 | 11 | 12 | 17) && depth < MAX_DEPTH)
    else {
        return out.extend(b"null");
    };
    match field.number {
        2 => put(out, field.value != 0),
        3 => put(out, field.value),
        4 => put(out, field.int()),
        5 => put_float(out, field.float()),
        6 => put(out, field.text()),
        7 => put(out, format!("{:#x}", field.value)),
        8 => nested(field, out, depth),
        9 => out.extend(json::normalise(field.bytes).bytes()),
        11 => {
            let mut object = Object::default();
            all(11).for_each(|entry| member(entry, sequence, &mut object, depth + 1));
            out.extend(object.close());
        }
        12 => list(*b"[]", all(12), out, |item, out| value(item, sequence, out, depth + 1)),
        _ => out.extend(
            sequence
                .get(table::ANNOTATION_TEXTS, field.value)
                .map_or(&b"null"[..], |text| text.bytes),
        ),
    }
}

/// The older spelling of objects and lists.
fn nested(message: Field, out: &mut Vec<u8>, depth: usize) {
    let all =
        |number| message.fields().filter(move |field| field.number == number && depth < MAX_DEPTH);
    match (message.number_in(1), message.fields().find(|field| field.number > 4)) {
        (1, _) => list(*b"{}", all(2).zip(all(3)), out, |(key, item), out| {
            put(out, key.text());
            out.push(b':');
            nested(item, out, depth + 1);
        }),
        (2, _) => list(*b"[]", all(4), out, |item, out| nested(item, out, depth + 1)),
        (_, Some(field)) if field.number == 5 => put(out, field.int()),
        (_, Some(field)) if field.number == 6 => put_float(out, field.float()),
        (_, Some(field)) if field.number == 7 => put(out, field.value != 0),
        (_, field) => put(out, field.map(Field::text)),
    }
}

fn list<T>(
    [opener, closer]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(opener);
    for item in items {
        write(item, out);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(closer);
}

/// Adds a `SourceLocation`.
pub(super) fn add_location(location: Option<Field>, args: &mut Object) {
    for field in location.into_iter().flat_map(Field::fields) {
        match field.number {
            2 => args.key(b"\"file\"").extend(shared_text(&field.text())),
            3 => args.key(b"\"function\"").extend(shared_text(&field.text())),
            4 => put(args.key(b"\"line\""), field.value),
            _ => {}
        }
    }
}
