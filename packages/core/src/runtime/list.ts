export interface Link<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** A queue that any member leaves in constant time. A Set would do, but finding its first member slows as it drains. */
export class List<T extends Link<T>> {
  first: T | undefined = undefined;
  last: T | undefined = undefined;
  size = 0;

  push(member: T): void {
    member.previous = this.last;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
    this.size++;
  }

  remove(member: T): void {
    const { previous, next } = member;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    member.previous = member.next = undefined;
    this.size--;
  }

  toArray(limit = Infinity): T[] {
    const members: T[] = [];
    for (let member = this.first; member && members.length < limit; member = member.next)
      members.push(member);
    return members;
  }
}
