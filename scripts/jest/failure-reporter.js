// A jest reporter that appends each failed test, with the start of its error, to the file named by REDLATCH_FAILURES.
// .ci/run ends with that list.
const { appendFileSync } = require('node:fs');
const { relative } = require('node:path');
const { stripVTControlCharacters } = require('node:util');

const MAX_MESSAGE_LENGTH = 400;

function summarize(error) {
  const lines = stripVTControlCharacters(error)
    .split('\n')
    .map((line) => line.trim());
  const isFrame = (line) => line.startsWith('at ');
  const message = [...new Set(lines)].filter((line) => line !== '' && !isFrame(line)).join(' | ');
  const place = lines.find((line) => isFrame(line) && line.includes('/test/'))?.match(/[^/]+:\d+(?=:\d+)/);
  return message.slice(0, MAX_MESSAGE_LENGTH) + (place ? ` (${place[0]})` : '');
}

module.exports = class FailureReporter {
  constructor({ rootDir }) {
    this.rootDir = rootDir;
  }

  onTestResult(_test, { testFilePath, testResults, testExecError, failureMessage }) {
    const failures = testResults
      .filter(({ status }) => status === 'failed')
      .map(({ fullName, failureMessages }) => [fullName, failureMessages.join('\n')]);
    if (testExecError) failures.push(['(outside its tests)', failureMessage ?? testExecError.message]);

    const { REDLATCH_FAILURES, REDLATCH_MATRIX_ROW } = process.env;
    const file = [REDLATCH_MATRIX_ROW, relative(this.rootDir, testFilePath)].filter(Boolean).join(' ');
    for (const [name, error] of failures)
      appendFileSync(REDLATCH_FAILURES, `${file}: ${name}: ${summarize(error)}\n`);
  }
};
