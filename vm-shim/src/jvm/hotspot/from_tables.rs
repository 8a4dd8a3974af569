//! Reads the layout from the VM's tables. Where a field has moved or changed its form, the tables
//! themselves say which it is. `views/release.rs` has the differences that they do not show.

use stacktick_sys::with_std::*;

use super::tables::Tables;
use super::views::cpu;
use super::views::layout::{
    BlobLayout, ClassLayout, ClassListLayout, CodeLayout, CompilationLayout, HeapLayout, Layout,
    MethodLayout, MonitorLayout, OutsideLayout, Place, ThreadLayout, ThreadList, ZLayout,
};
use super::views::release::{Change, Release};

impl Layout {
    pub fn read(tables: &Tables) -> Result<Self, String> {
        let release = Release(tables.release().ok_or("its version cannot be read")?);
        check_fixed_offsets(tables)?;
        Ok(Self {
            release,
            boundaries: 0.into(),
            thread_key: Default::default(),
            learned: Default::default(),
            bytecode_slot: cpu::bytecode_slot(release.has(Change::Modules)),
            thread: thread(tables)?,
            blob: blob(tables)?,
            code: code(tables)?,
            method: method(tables)?,
            class: class(tables)?,
            heap: heap(tables)?,
            outside: outside(tables),
        })
    }
}

/// The views take these for granted.
fn check_fixed_offsets(tables: &Tables) -> Result<(), String> {
    let fixed = [
        ("JavaFrameAnchor::_last_Java_sp", 0),
        ("JavaFrameAnchor::_last_Java_pc", 8),
        ("JavaFrameAnchor::_last_Java_fp", 16),
        ("PcDesc::_pc_offset", 0),
        ("PcDesc::_scope_decode_offset", 4),
        ("GrowableArrayBase::_len or GenericGrowableArray::_len", 0),
        ("Array<u1>::_data", 4),
        ("Array<u2>::_data", 4),
    ];
    for (name, offset) in fixed {
        (tables.field(name)? == offset).then_some(()).ok_or_else(|| format!("{name} has moved"))?;
    }
    (tables.size("PcDesc")? == 16).then_some(()).ok_or_else(|| "PcDesc has changed".into())
}

fn thread(tables: &Tables) -> Result<ThreadLayout, String> {
    Ok(ThreadLayout {
        anchor: tables.field("JavaThread::_anchor")?,
        wrapper_anchor: tables.field("JavaCallWrapper::_anchor")?,
        object: tables.field("JavaThread::_threadObj")?,
        current_object: tables.field("JavaThread::_vthread").ok(),
        os_thread: tables.field("JavaThread::_osthread or Thread::_osthread")?,
        pthread: tables.field("OSThread::_pthread_id")?,
        tid: tables.field("OSThread::_thread_id")?,
        native_name: tables.field("NamedThread::_name")?,
        deoptimizing: tables.field("JavaThread::_vframe_array_head")?,
        deoptimized_frames: tables.field("vframeArray::_frames")?,
        compilation: compilation(tables).ok(),
    })
}

fn compilation(tables: &Tables) -> Result<CompilationLayout, String> {
    Ok(CompilationLayout {
        state: tables.field("CompilerThread::_env")?,
        task: tables.field("ciEnv::_task")?,
        method: tables.field("CompileTask::_method")?,
    })
}

fn blob(tables: &Tables) -> Result<BlobLayout, String> {
    let offset = |name| tables.field(name).map(Place::Offset);
    let either =
        |pointer, name| tables.field(pointer).map(Place::Pointer).or_else(|_| offset(name));
    let outside =
        |base, name| Ok::<_, String>(Place::Outside(tables.field(base)?, tables.field(name)?));
    let immutable = |name| outside("nmethod::_immutable_data", name);
    let (pcs, scopes) = ("nmethod::_scopes_pcs_offset", "nmethod::_scopes_data_offset");
    let scope_data =
        immutable(scopes).or_else(|_| either("CompiledMethod::_scopes_data_begin", scopes))?;
    let mutable = |name| outside("CodeBlob::_mutable_data", name);
    let inside = "nmethod::_metadata_offset";
    let metadata = if let Ok(end) = mutable("CodeBlob::_mutable_data_size") {
        [mutable("CodeBlob::_relocation_size")?, end]
    } else if tables.has_type(inside, "int")? {
        [offset(inside)?, scope_data]
    } else {
        let start = Place::Beyond(tables.field("CodeBlob::_data_offset")?, tables.field(inside)?);
        [start, offset("CodeBlob::_size")?]
    };
    let deopt_handler = either(
        "CompiledMethod::_deopt_handler_begin",
        "nmethod::_deopt_handler_entry_offset or nmethod::_deopt_handler_offset \
         or nmethod::_deoptimize_offset",
    )?;
    let method_handle_deopt_handler = either(
        "CompiledMethod::_deopt_mh_handler_begin",
        "nmethod::_deopt_mh_handler_offset or nmethod::_deoptimize_mh_offset",
    );
    Ok(BlobLayout {
        header_size: tables.size("HeapBlock")?,
        is_used: tables.field("HeapBlock::Header::_used")?,
        compile_id: tables.field("nmethod::_compile_id")?,
        name: tables.field("CodeBlob::_name")?,
        size: tables.field("CodeBlob::_size")?,
        frame_size: tables.field("CodeBlob::_frame_size")?,
        frame_complete: tables.field("CodeBlob::_frame_complete_offset")?,
        has_short_frame_complete: tables.has_type("CodeBlob::_frame_complete_offset", "int16_t")?,
        method: tables.field("nmethod::_method or CompiledMethod::_method")?,
        level: tables.field("nmethod::_comp_level")?,
        original_pc: tables.field("nmethod::_orig_pc_offset")?,
        code: either("CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
        stubs: offset("nmethod::_stub_offset")?,
        deopt_handlers: [deopt_handler, method_handle_deopt_handler.unwrap_or(deopt_handler)],
        pcs: [
            immutable(pcs).or_else(|_| offset(pcs))?,
            immutable(scopes).or_else(|_| offset("nmethod::_dependencies_offset"))?,
        ],
        scopes: scope_data,
        metadata,
    })
}

fn code(tables: &Tables) -> Result<CodeLayout, String> {
    Ok(CodeLayout {
        heaps: tables.field("CodeCache::_heaps or CodeCache::_heap")?,
        array_data: tables.field("GrowableArray<int>::_data")?,
        memory: tables.field("CodeHeap::_memory")?,
        segment_map: tables.field("CodeHeap::_segmap")?,
        segment_shift: tables.field("CodeHeap::_log2_segment_size")?,
        low: tables.field("VirtualSpace::_low_boundary")?,
        high: tables.field("VirtualSpace::_high_boundary")?,
        interpreter: tables.field("AbstractInterpreter::_code")?,
        interpreter_start: tables.field("StubQueue::_stub_buffer")?,
        interpreter_size: tables.field("StubQueue::_buffer_limit")?,
        call_stub_return: tables.field("StubRoutines::_call_stub_return_address")?,
    })
}

fn method(tables: &Tables) -> Result<MethodLayout, String> {
    Ok(MethodLayout {
        constant: tables.field("Method::_constMethod")?,
        access: tables.field("Method::_access_flags")?,
        flags: tables.field("Method::_flags").ok(),
        constant_flags: tables.field("ConstMethod::_flags or ConstMethod::_flags._flags")?,
        pool: tables.field("ConstMethod::_constants")?,
        code_size: tables.field("ConstMethod::_code_size")?,
        name: tables.field("ConstMethod::_name_index")?,
        signature: tables.field("ConstMethod::_signature_index")?,
        code: tables.size("ConstMethod")?,
    })
}

fn class(tables: &Tables) -> Result<ClassLayout, String> {
    Ok(ClassLayout {
        pool_holder: tables.field("ConstantPool::_pool_holder")?,
        pool_length: tables.field("ConstantPool::_length")?,
        pool_entries: tables.size("ConstantPool")?,
        pool_tags: tables.field("ConstantPool::_tags")?,
        methods: tables.field("InstanceKlass::_methods")?,
        // Where the tables leave these two out, each is the first field of its class.
        annotations: tables.field("InstanceKlass::_annotations").or(tables.size("Klass"))?,
        class_annotations: tables.field("Annotations::_class_annotations").unwrap_or(0),
        pool: tables.field("InstanceKlass::_constants")?,
        name: tables.field("Klass::_name")?,
        parent: tables.field("Klass::_super")?,
        instance_size: tables.field("Klass::_layout_helper")?,
        source_file: tables.field(
            "ConstantPool::_source_file_name_index or InstanceKlass::_source_file_name_index",
        )?,
        fields: tables.field("InstanceKlass::_fieldinfo_stream or InstanceKlass::_fields")?,
        field_count: tables.field("InstanceKlass::_java_fields_count").ok(),
        symbol_length: tables.field("Symbol::_length")?,
        symbol_text: tables.field("Symbol::_body")?,
    })
}

fn heap(tables: &Tables) -> Result<HeapLayout, String> {
    let [
        compresses_objects,
        compresses_classes,
        has_compact_headers,
        uses_shenandoah,
        uses_z,
        has_z_generations,
    ] = tables.flags([
        "UseCompressedOops",
        "UseCompressedClassPointers",
        "UseCompactObjectHeaders",
        "UseShenandoahGC",
        "UseZGC",
        "ZGenerational",
    ]);
    let pair = |globals, field| tables.field(globals).ok().zip(tables.field(field).ok());
    let z_globals = "ZGlobalsForVMStructs::_instance_p";
    Ok(HeapLayout {
        heap: tables.field("Universe::_collectedHeap")?,
        is_collecting: tables.field("CollectedHeap::_is_stw_gc_active or CollectedHeap::_is_gc_active")?,
        collections: tables.field("CollectedHeap::_total_collections")?,
        object_base: tables.field("CompressedOops::_base or CompressedOops::_narrow_oop._base or Universe::_narrow_oop._base")?,
        object_shift: tables
            .field("CompressedOops::_shift or CompressedOops::_narrow_oop._shift or Universe::_narrow_oop._shift")?,
        class_base: tables.field(
            "CompressedKlassPointers::_base or CompressedKlassPointers::_narrow_klass._base \
             or Universe::_narrow_klass._base",
        )?,
        class_shift: tables.field(
            "CompressedKlassPointers::_shift or CompressedKlassPointers::_narrow_klass._shift \
             or Universe::_narrow_klass._shift",
        )?,
        compresses_objects,
        compresses_classes,
        has_compact_headers,
        uses_shenandoah,
        uses_z,
        has_z_generations,
        z_stale_bits: pair(z_globals, "ZGlobalsForVMStructs::_ZPointerLoadBadMask"),
        old_z_stale_bits: pair("XGlobalsForVMStructs::_instance_p", "XGlobalsForVMStructs::_XAddressBadMask")
            .or(pair(z_globals, "ZGlobalsForVMStructs::_ZAddressBadMask")),
        z: z(tables, 'Z', "PointerLoadGoodMask").ok(),
        old_z: ['X', 'Z'].into_iter().find_map(|prefix| z(tables, prefix, "AddressGoodMask").ok()),
    })
}

/// While there were two kinds, the older had the prefix X.
fn z(tables: &Tables, prefix: char, good_mask: &str) -> Result<ZLayout, String> {
    let field = |name: &str| tables.field(&format!("{prefix}{name}"));
    Ok(ZLayout {
        globals: field("GlobalsForVMStructs::_instance_p")?,
        offset_mask: field(&format!("GlobalsForVMStructs::_{prefix}AddressOffsetMask"))?,
        good_mask: field(&format!("GlobalsForVMStructs::_{prefix}{good_mask}"))?,
        heap: field("CollectedHeap::_heap")?,
        heap_size: tables.size(&format!("{prefix}Heap"))?,
        page_allocator: field("Heap::_page_allocator")?,
        page_table: field("Heap::_page_table")?,
        page_top: field("Page::_top")?,
        forwarding_table: field("Heap::_forwarding_table").ok(),
        forwarding_size: tables.size(&format!("{prefix}Forwarding"))?,
        alignment_shift: field("Forwarding::_object_alignment_shift")?,
        entry_count: field("Forwarding::_entries")? + field("AttachedArrayForForwarding::_length")?,
    })
}

fn outside(tables: &Tables) -> OutsideLayout {
    let field = |name| tables.field(name).ok();
    let linked = || {
        Some(ThreadList::Linked {
            first: field("Threads::_thread_list")?,
            next: field("JavaThread::_next")?,
        })
    };
    let array = || {
        Some(ThreadList::Array {
            list: field("ThreadsSMRSupport::_java_thread_list")?,
            length: field("ThreadsList::_length")?,
            threads: field("ThreadsList::_threads")?,
        })
    };
    let in_lock_stack = |name| Some(field("JavaThread::_lock_stack")? + field(name)?);
    let monitors = || {
        Some(MonitorLayout {
            object: field("ObjectMonitor::_object")?,
            owner: field("ObjectMonitor::_owner")?,
            pending: field(
                "JavaThread::_current_pending_monitor or Thread::_current_pending_monitor",
            )?,
            stack_base: field("JavaThread::_stack_base")?,
            stack_size: field("JavaThread::_stack_size")?,
            owner_id: field("JavaThread::_monitor_owner_id"),
            lock_stack: in_lock_stack("LockStack::_top").zip(in_lock_stack("LockStack::_base[0]")),
        })
    };
    let classes = || {
        Some(ClassListLayout {
            loader: field("Klass::_class_loader_data")?,
            first: field("ClassLoaderData::_klasses")?,
            next: field("Klass::_next_link")?,
            mirror: field("Klass::_java_mirror")?,
        })
    };
    let in_reserved = |name| Some(field("CollectedHeap::_reserved")? + field(name)?);
    let [has_counters] = tables.flags(["UsePerfData"]);
    OutsideLayout {
        threads: array().or_else(linked),
        thread_state: field("JavaThread::_thread_state"),
        monitors: monitors(),
        classes: classes(),
        has_counters,
        reserved: in_reserved("MemRegion::_start").zip(in_reserved("MemRegion::_word_size")),
        counters: field("PerfMemory::_prologue"),
    }
}
