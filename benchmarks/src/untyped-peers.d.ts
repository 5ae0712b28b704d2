// redlock 4 ships no types, and those of redlock 5 are hidden by its own exports map.
declare module 'redlock4' {
  export { default } from 'redlock';
}

declare module 'redlock' {
  const Redlock: import('./redlock-family.js').RedlockClass;
  export default Redlock;
}
