//! Interning: each text, and each triple of name, category and kind, is stored once.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Kind;

/// Distinct texts in one buffer, numbered in order of first use.
#[derive(Clone, Debug)]
pub struct Strings {
    text: String,
    offsets: Vec<usize>,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl Default for Strings {
    fn default() -> Self {
        let mut strings = Self {
            text: String::new(),
            offsets: vec![0],
            index: HashTable::new(),
            hasher: RandomState::default(),
        };
        strings.intern("");
        strings
    }
}

impl Strings {
    /// The id of the empty text.
    pub const EMPTY: u32 = 0;

    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> u32 {
        let hash = self.hasher.hash_one(text);
        if let Some(&id) = self.index.find(hash, |&id| self.get(id) == text) {
            return id;
        }
        let id = self.offsets.len() as u32 - 1;
        self.text.push_str(text);
        self.offsets.push(self.text.len());
        self.index.insert_unique(hash, id, |&id| {
            let id = id as usize;
            self.hasher.hash_one(&self.text[self.offsets[id]..self.offsets[id + 1]])
        });
        id
    }

    /// The text with this id.
    pub fn get(&self, id: u32) -> &str {
        &self.text[self.range(id)]
    }

    /// Where the text with this id lies in [`Self::buffer`].
    pub fn range(&self, id: u32) -> Range<usize> {
        self.offsets[id as usize]..self.offsets[id as usize + 1]
    }

    /// All texts, end to end.
    pub fn buffer(&self) -> &str {
        &self.text
    }

    /// Every id in use.
    pub fn ids(&self) -> Range<u32> {
        0..self.offsets.len() as u32 - 1
    }
}

/// What slices of one sort share. A slice stores only its label's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    /// An id in [`Strings`].
    pub name: u32,
    /// An id in [`Strings`]; the empty text where the file gives none.
    pub category: u32,
    /// What such a slice is.
    pub kind: Kind,
}

/// The texts and labels of a draft or a trace.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// Names, categories and file names.
    pub strings: Strings,
    labels: Vec<Label>,
    index: HashMap<Label, u32>,
}

/// For each id of one [`Names`], the id that it has in another.
pub(crate) struct Renumbering {
    pub strings: Vec<u32>,
    pub labels: Vec<u32>,
}

impl Names {
    /// The id of this label, which is added if it is new.
    pub fn intern(&mut self, name: &str, category: &str, kind: Kind) -> u32 {
        let name = self.strings.intern(name);
        let category = self.strings.intern(category);
        self.intern_label(Label { name, category, kind })
    }

    /// As [`Self::intern`], for texts that are already here.
    pub fn intern_label(&mut self, label: Label) -> u32 {
        *self.index.entry(label).or_insert_with(|| {
            self.labels.push(label);
            self.labels.len() as u32 - 1
        })
    }

    /// Every label, indexed by its id.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The label with this id.
    pub fn label(&self, id: u32) -> Label {
        self.labels[id as usize]
    }

    /// The name in the label with this id.
    pub fn name(&self, label: u32) -> &str {
        self.strings.get(self.label(label).name)
    }

    /// The category in the label with this id.
    pub fn category(&self, label: u32) -> &str {
        self.strings.get(self.label(label).category)
    }

    pub(crate) fn absorb(&mut self, other: Self) -> Renumbering {
        if self.labels.is_empty() && self.strings.buffer().is_empty() {
            *self = other;
            return Renumbering {
                strings: self.strings.ids().collect(),
                labels: (0..self.labels.len() as u32).collect(),
            };
        }
        let strings: Vec<u32> =
            other.strings.ids().map(|id| self.strings.intern(other.strings.get(id))).collect();
        let labels = other.labels.iter().map(|label| {
            self.intern_label(Label {
                name: strings[label.name as usize],
                category: strings[label.category as usize],
                kind: label.kind,
            })
        });
        Renumbering { labels: labels.collect(), strings }
    }
}
