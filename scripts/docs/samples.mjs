import { readFileSync } from 'node:fs';

const FENCED_BLOCK = /^( *)```(\w*).*\n([^]*?)^\1```/gm;

/** The fenced code blocks of a Markdown file, each with the number of lines above its code. */
export function samplesIn(file) {
  const text = readFileSync(file, 'utf8');
  return [...text.matchAll(FENCED_BLOCK)].map((match) => ({
    language: { typescript: 'ts', javascript: 'js' }[match[2]] ?? match[2],
    code: match[3],
    linesAbove: text.slice(0, match.index).split('\n').length,
  }));
}
