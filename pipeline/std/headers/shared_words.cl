// Words that other work-items change meanwhile, where a stale value does no harm. Atomics would queue up at the
// words that are most in demand, so only the sanitizer gets them.

#ifdef PIPELINE_SANITIZE
#define PEEK(word) atomic_or(word, 0)
#define POKE(word, value) atomic_xchg(word, value)
#else
#define PEEK(word) (*(word))
#define POKE(word, value) (*(word) = (value))
#endif
