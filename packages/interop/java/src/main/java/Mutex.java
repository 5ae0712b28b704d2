/** One library's lock on one name, used from one thread. */
interface Mutex {
  /** A lease of 0 asks for the library's default. Returns the fencing token, or 0 if there is none. */
  long lock(long leaseMs) throws InterruptedException;

  boolean tryLock();

  void unlock();
}
