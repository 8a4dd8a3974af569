//! The `gHotSpotVM` tables: the offsets and sizes of the VM's own structures.

use std::ffi::{CStr, CString};

use rustc_hash::FxHashMap;
use stacktick_sys::memory::{c_bytes, follow, read};
use stacktick_sys::with_std::*;

/// The hash of one, which spares us copying thousands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Name(u64);

impl Name {
    fn of(text: impl Iterator<Item = u8>) -> Self {
        const FNV: (u64, u64) = (0xcbf2_9ce4_8422_2325, 0x100_0000_01b3);
        Self(text.fold(FNV.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(FNV.1)))
    }
}

pub struct Tables {
    /// An offset, or the address of a static field, and the type if the tables give it.
    fields: FxHashMap<(Name, Name), (usize, Option<Name>)>,
    sizes: FxHashMap<Name, usize>,
}

fn text(slot: usize) -> Option<Name> {
    follow(slot).map(|address| Name::of(c_bytes(address)))
}

impl Tables {
    /// `symbol` gives the address of one of the library's variables.
    pub fn read(symbol: impl Fn(&CStr) -> Option<usize>) -> Option<Self> {
        let value =
            |name: &str| read::<usize>(symbol(&CString::new(format!("gHotSpotVM{name}")).ok()?)?);
        let column = |table: &str, name: &str| value(&format!("{table}Entry{name}Offset"));
        let rows = |table: &str| {
            let stride = value(&format!("{table}EntryArrayStride")).filter(|&stride| stride > 0)?;
            let type_name = column(table, "TypeName")?;
            let rows = (value(&format!("{table}s"))?..).step_by(stride);
            Some(rows.map_while(move |row| Some((row, text(row + type_name)?))))
        };
        let [name, is_static, offset, address] =
            ["FieldName", "IsStatic", "Offset", "Address"].map(|name| column("Struct", name));
        let (name, is_static, offset, address) = (name?, is_static?, offset?, address?);
        let type_name = column("Struct", "TypeString")?;
        let fields = rows("Struct")?.filter_map(|(row, holder)| {
            let place = if read::<i32>(row + is_static)? == 0 { offset } else { address };
            Some(((holder, text(row + name)?), (read(row + place)?, text(row + type_name))))
        });
        let size = column("Type", "Size")?;
        let sizes = rows("Type")?.filter_map(|(row, name)| Some((name, read(row + size)?)));
        Some(Self { fields: fields.collect(), sizes: sizes.collect() })
    }

    /// Takes `Type::field`, or several of them joined by ` or ` for a field that has moved.
    pub fn field(&self, names: &str) -> Result<usize, String> {
        Ok(self.entry(names)?.0)
    }

    pub fn has_type(&self, names: &str, type_name: &str) -> Result<bool, String> {
        Ok(self.entry(names)?.1 == Some(Name::of(type_name.bytes())))
    }

    fn entry(&self, names: &str) -> Result<(usize, Option<Name>), String> {
        let find = |name: &str| {
            let (holder, field) = name.rsplit_once("::")?;
            self.fields.get(&(Name::of(holder.bytes()), Name::of(field.bytes()))).copied()
        };
        names.split(" or ").find_map(find).ok_or_else(|| format!("its tables lack {names}"))
    }

    pub fn size(&self, names: &str) -> Result<usize, String> {
        let size = names.split(" or ").find_map(|name| self.sizes.get(&Name::of(name.bytes())));
        size.copied().ok_or_else(|| format!("its tables lack the size of {names}"))
    }

    /// As in `25.0.2+10`, which for JDK 8 starts with 25 too.
    pub fn version(&self) -> Option<String> {
        let version = follow(self.field("Abstract_VM_Version::_s_vm_release").ok()?)?;
        Some(String::from_utf8_lossy(&Vec::from_iter(c_bytes(version))).into_owned())
    }

    /// The JDK's feature release.
    pub fn release(&self) -> Option<u32> {
        if self.field("CodeCache::_heap").is_ok() {
            return Some(8);
        }
        self.version()?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// The addresses of `-XX` flags' values, or 0 for those that this VM lacks.
    pub fn flags<const N: usize>(&self, names: [&str; N]) -> [usize; N] {
        let (mut found, names) = ([0; N], names.map(|name| Name::of(name.bytes())));
        for (name, address, _) in self.all_flags().into_iter().flatten() {
            if let Some(index) = names.iter().position(|&wanted| wanted == name) {
                found[index] = address;
            }
        }
        found
    }

    /// Has the compilers say which inlined method each instruction belongs to, and not only each
    /// safepoint, unless the user has chosen otherwise. It changes no generated code.
    pub fn ask_for_debug_information(&self) {
        self.change_default("DebugNonSafepoints", true);
    }

    /// Has JDK 8's C1 code go to the VM for a new allocation buffer, as all other code does. Only
    /// for a VM that has yet to start.
    pub fn ask_for_slow_refills(&self) {
        self.change_default("FastTLABRefill", false);
    }

    fn change_default(&self, name: &str, value: bool) {
        const ORIGIN: u32 = 15;
        let name = Name::of(name.bytes());
        let flag = self.all_flags().into_iter().flatten().find(|flag| flag.0 == name);
        if let Some((_, address, _)) = flag.filter(|flag| flag.2 & ORIGIN == 0) {
            // SAFETY: either flag is a `bool` variable, which the VM reads as it starts to generate code.
            unsafe { (address as *mut bool).write_volatile(value) };
        }
    }

    fn all_flags(&self) -> Option<impl Iterator<Item = (Name, usize, u32)>> {
        let field = |names| self.field(names).ok();
        let first = follow(field("JVMFlag::flags or Flag::flags")?)?;
        let count = read(field("JVMFlag::numFlags or Flag::numFlags")?)?;
        let name = field("JVMFlag::_name or Flag::_name")?;
        let address = field("JVMFlag::_addr or Flag::_addr")?;
        let bits = field("JVMFlag::_flags or Flag::_flags")?;
        let rows = (first..).step_by(self.size("JVMFlag or Flag").ok()?).take(count);
        Some(rows.filter_map(move |row| {
            Some((text(row + name)?, follow(row + address)?, read(row + bits)?))
        }))
    }
}
