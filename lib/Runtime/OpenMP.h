// libgomp's ABI, declared here so that any C compiler reaches the same pool.
// LLVM's libomp has it too, and conda installs that under libgomp's name.

#ifndef FUSE_LIB_RUNTIME_OPENMP_H
#define FUSE_LIB_RUNTIME_OPENMP_H

enum { OmpPauseSoft = 1, OmpProcBindFalse = 0 };

// NOLINTBEGIN(readability-identifier-naming)
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads,
                   unsigned flags);
int omp_get_dynamic(void);
int omp_get_max_active_levels(void);
int omp_get_max_threads(void);
int omp_get_num_places(void);
int omp_get_num_procs(void);
int omp_get_num_threads(void);
int omp_get_place_num_procs(int place);
int omp_get_proc_bind(void);
int omp_get_thread_limit(void);
int omp_get_thread_num(void);
int omp_in_parallel(void);
int omp_pause_resource_all(int kind);
void omp_set_dynamic(int isDynamic);
void omp_set_num_threads(int threads);
// NOLINTEND(readability-identifier-naming)

#endif // FUSE_LIB_RUNTIME_OPENMP_H
