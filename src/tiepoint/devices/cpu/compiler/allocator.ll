; What Numba's runtime would supply for the arrays that a kernel allocates. They never leave its thread, so
; their references are counted without atomics. A block starts with that count; its data start on a cache line.

declare noalias ptr @malloc(i64)
declare void @free(ptr)

define ptr @NRT_MemInfo_alloc_aligned(i64 %bytes, i32 %alignment) alwaysinline {
  %padded = add i64 %bytes, 72
  %block = call ptr @malloc(i64 %padded)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %count
count:
  store i64 1, ptr %block
  br label %done
done:
  ret ptr %block
}

define ptr @NRT_MemInfo_data_fast(ptr %block) alwaysinline {
  %beyond = getelementptr i8, ptr %block, i64 71
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -64)
  ret ptr %data
}

declare ptr @llvm.ptrmask.p0.i64(ptr, i64)

define void @NRT_incref(ptr %block) alwaysinline {
  %borrowed = icmp eq ptr %block, null
  br i1 %borrowed, label %done, label %count
count:
  %before = load i64, ptr %block
  %after = add i64 %before, 1
  store i64 %after, ptr %block
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %block) alwaysinline {
  %borrowed = icmp eq ptr %block, null
  br i1 %borrowed, label %done, label %count
count:
  %before = load i64, ptr %block
  %after = sub i64 %before, 1
  store i64 %after, ptr %block
  %last = icmp eq i64 %after, 0
  br i1 %last, label %release, label %done
release:
  call void @free(ptr %block)
  br label %done
done:
  ret void
}
