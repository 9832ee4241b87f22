//! Sets of contracts: one that grows, and a flat one that is searched where it lies.

use super::contract::Contract;
use super::parse::{Error, File};
use alloc::{collections::BTreeMap, vec::Vec};

#[derive(Clone, Debug, Default)]
pub struct Table {
    contracts: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Table {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut table = Self::default();
        table.add(&File::parse(text)?);
        Ok(table)
    }

    /// A contract takes the place of an earlier one of the same name.
    pub fn add(&mut self, file: &File) {
        self.contracts.extend(file.contracts().map(|contract| (contract.name().into(), contract.as_bytes().into())));
    }

    pub fn lookup(&self, name: impl AsRef<[u8]>) -> Option<Contract<'_>> {
        Contract::from_bytes(self.contracts.get(name.as_ref())?)
    }

    /// Sorted by name.
    pub fn contracts(&self) -> impl Iterator<Item = Contract<'_>> {
        self.contracts.values().filter_map(|bytes| Contract::from_bytes(bytes))
    }

    /// What [`TableView::from_bytes`] reads: a count, each contract's offset, and the contracts.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::from((self.contracts.len() as u32).to_le_bytes());
        let mut offset = 4 + 4 * self.contracts.len();
        for contract in self.contracts.values() {
            bytes.extend((offset as u32).to_le_bytes());
            offset += contract.len();
        }
        bytes.extend(self.contracts.values().flatten());
        bytes
    }
}

#[derive(Clone, Copy)]
pub struct TableView<'a> {
    bytes: &'a [u8],
}

impl<'a> TableView<'a> {
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self { bytes }
    }

    pub fn lookup(self, name: impl AsRef<[u8]>) -> Option<Contract<'a>> {
        let offsets = self.offsets();
        let name_at = |offset| self.at(offset).map(Contract::name_bytes);
        self.at(&offsets[offsets.binary_search_by_key(&Some(name.as_ref()), name_at).ok()?])
    }

    /// Sorted by name.
    pub fn contracts(self) -> impl Iterator<Item = Contract<'a>> {
        self.offsets().iter().filter_map(move |offset| self.at(offset))
    }

    fn offsets(self) -> &'a [[u8; 4]] {
        let Some((count, rest)) = self.bytes.as_chunks().0.split_first() else { return &[] };
        rest.get(..u32::from_le_bytes(*count) as usize).unwrap_or_default()
    }

    fn at(self, offset: &[u8; 4]) -> Option<Contract<'a>> {
        Contract::from_bytes(self.bytes.get(u32::from_le_bytes(*offset) as usize..)?)
    }
}
