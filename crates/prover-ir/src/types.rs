//! The source's own types, which name things in preconditions and findings.

use memtether_prover_domains::Sign;

/// The index of a type in its module's [`Types`].
pub type TypeId = usize;

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub ty: Option<TypeId>,
    /// The member that `counted_by` names.
    pub counted_by: Option<String>,
}

/// A missing type, here and elsewhere, is `void` or one that is not modelled.
#[derive(Clone, Debug)]
pub enum Type {
    /// `sign` is missing for a float.
    Scalar {
        name: String,
        size: u64,
        sign: Option<Sign>,
    },
    Pointer(Option<TypeId>),
    /// A typedef, or with no name a qualifier.
    Alias(String, Option<TypeId>),
    Record {
        name: String,
        size: u64,
        members: Vec<Member>,
    },
    /// The types of its parameters.
    Function(Vec<Option<TypeId>>),
    /// `row` is the last dimension of one that has several.
    Array {
        element: Option<TypeId>,
        size: u64,
        row: Option<u64>,
    },
}

#[derive(Debug, Default)]
pub struct Types(pub(crate) Vec<Type>);

impl Types {
    /// The type behind all aliases, and its own index.
    pub fn resolve(&self, ty: Option<TypeId>) -> Option<(TypeId, &Type)> {
        match &self.0[ty?] {
            Type::Alias(_, inner) => self.resolve(*inner),
            other => Some((ty?, other)),
        }
    }

    pub fn size(&self, ty: Option<TypeId>) -> Option<u64> {
        match self.resolve(ty)?.1 {
            Type::Scalar { size, .. } | Type::Record { size, .. } | Type::Array { size, .. } => Some(*size),
            Type::Function(_) => None,
            _ => Some(8),
        }
        .filter(|&size| size > 0)
    }

    pub fn sign(&self, ty: Option<TypeId>) -> Option<Sign> {
        if let Type::Scalar { sign, .. } = self.resolve(ty)?.1 { *sign } else { None }
    }

    pub fn pointee(&self, ty: Option<TypeId>) -> Option<TypeId> {
        if let Type::Pointer(pointee) = self.resolve(ty)?.1 { *pointee } else { None }
    }

    pub fn members(&self, ty: Option<TypeId>) -> &[Member] {
        if let Some((_, Type::Record { members, .. })) = self.resolve(ty) { members } else { &[] }
    }

    pub fn name(&self, ty: Option<TypeId>) -> String {
        match ty.map(|ty| &self.0[ty]) {
            None => "void".into(),
            Some(Type::Function(_)) => "function".into(),
            Some(Type::Alias(name, inner)) if name.is_empty() => self.name(*inner),
            Some(Type::Scalar { name, .. } | Type::Alias(name, _) | Type::Record { name, .. }) => name.clone(),
            Some(Type::Pointer(pointee)) => format!("{} *", self.name(*pointee)).replace("* *", "**"),
            Some(Type::Array { element, size, .. }) => {
                format!("{}[{}]", self.name(*element), size / self.size(*element).unwrap_or(1))
            }
        }
    }

    /// The way to the scalar of `size` bytes at `offset`, such as `.rows[2].count`, and that scalar's type.
    pub fn scalar_at(&self, ty: Option<TypeId>, offset: u64, size: u64) -> Option<(String, Option<TypeId>)> {
        match self.resolve(ty)?.1 {
            Type::Record { members, .. } => members.iter().filter(|one| one.offset <= offset).find_map(|member| {
                let inside = self.size(member.ty).is_none_or(|extent| offset - member.offset < extent);
                let (rest, found) = inside.then(|| self.scalar_at(member.ty, offset - member.offset, size))??;
                Some((if member.name.is_empty() { rest } else { format!(".{}{rest}", member.name) }, found))
            }),
            Type::Array { element, .. } => {
                let step = self.size(*element)?;
                let (rest, found) = self.scalar_at(*element, offset % step, size)?;
                Some((format!("[{}]{rest}", offset / step), found))
            }
            _ => (offset == 0 && self.size(ty) == Some(size)).then(|| (String::new(), ty)),
        }
    }

    /// Whether the byte at `offset` may be part of an array's element.
    pub fn is_in_array(&self, ty: Option<TypeId>, offset: u64) -> bool {
        match self.resolve(ty) {
            Some((_, Type::Record { members, .. })) => {
                members.iter().filter(|one| one.offset <= offset).any(|member| {
                    let inner = offset - member.offset;
                    self.size(member.ty).is_none_or(|extent| inner < extent) && self.is_in_array(member.ty, inner)
                })
            }
            Some((_, Type::Array { .. })) | None => true,
            _ => false,
        }
    }

    /// The arrays of characters in each element of an array: the size of an element, and their offsets and sizes.
    pub fn buffers_in_elements(&self, ty: Option<TypeId>) -> Vec<(u64, u64, u64)> {
        let Some((_, &Type::Array { element, row, .. })) = self.resolve(ty) else { return Vec::new() };
        let buffer = |ty| match self.resolve(ty)?.1 {
            &Type::Array { element, size, .. } if self.size(element) == Some(1) && size > 1 => Some(size),
            _ => None,
        };
        let Some(stride) = self.size(element) else { return Vec::new() };
        let rows = row.filter(|_| stride == 1).or_else(|| buffer(element)).map(|row| (row, 0, row));
        rows.into_iter()
            .chain(self.members(element).iter().filter_map(|member| Some((stride, member.offset, buffer(member.ty)?))))
            .collect()
    }

    /// The offsets at which a struct has pointers to its own type.
    pub fn links(&self, ty: Option<TypeId>) -> Vec<u64> {
        let own = self.resolve(ty).map(|found| found.0);
        let is_link = |ty| self.resolve(self.pointee(ty)).map(|found| found.0) == own;
        let offsets = |member: &Member| match self.resolve(member.ty) {
            Some((_, Type::Array { element, size, .. })) if is_link(*element) => member.offset..member.offset + size,
            _ if is_link(member.ty) => member.offset..member.offset + 8,
            _ => 0..0,
        };
        self.members(ty).iter().flat_map(|member| offsets(member).step_by(8)).collect()
    }

    pub fn ids(&self) -> std::ops::Range<TypeId> {
        0..self.0.len()
    }
}
