//! Sets of contracts: one that grows, and a flat one that is searched where it lies.

use super::contract::Contract;
use super::parse::{Error, File};
use alloc::{collections::BTreeMap, vec::Vec};

/// These bits of a hash table's entry hold a contract's number, from 1. The rest are from its name's hash, so that most
/// names with no contract touch none.
const NUMBER: u32 = (1 << 20) - 1;

fn places_for(count: usize) -> usize {
    (2 * count + 1).next_power_of_two()
}

/// A name's tag, and the places where it may be.
fn probe(name: &[u8], places: usize) -> (u32, impl Iterator<Item = usize>) {
    let hash = name.iter().fold(0_u64, |hash, &byte| hash.rotate_left(5) ^ u64::from(byte));
    let hash = (hash ^ hash >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (hash as u32 & !NUMBER, (hash as usize..).map(move |place| place & (places - 1)))
}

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

    /// What [`TableView::from_bytes`] reads: a count, each contract's offset, a hash table, and the contracts.
    pub fn to_bytes(&self) -> Vec<u8> {
        let count = self.contracts.len();
        let (mut offsets, mut places) = (Vec::new(), alloc::vec![0_u32; places_for(count)]);
        let mut offset = 4 * (1 + count + places.len());
        for (name, contract) in &self.contracts {
            offsets.push(offset as u32);
            offset += contract.len();
            let (tag, mut candidates) = probe(name, places.len());
            if let Some(free) = candidates.find(|&place| places[place] == 0) {
                places[free] = tag | offsets.len() as u32;
            }
        }
        let words = [count as u32].into_iter().chain(offsets).chain(places);
        let mut bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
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
        let (name, offsets) = (name.as_ref(), self.offsets());
        let places = self.bytes.as_chunks().0.get(1 + offsets.len()..)?.get(..places_for(offsets.len()))?;
        let (tag, candidates) = probe(name, places.len());
        let entries = candidates.map(|place| u32::from_le_bytes(places[place])).take_while(|&entry| entry != 0);
        let numbers = entries.filter(|entry| entry & !NUMBER == tag).map(|entry| (entry & NUMBER) as usize);
        numbers.filter_map(|number| self.at(offsets.get(number - 1)?)).find(|contract| contract.name_bytes() == name)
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
