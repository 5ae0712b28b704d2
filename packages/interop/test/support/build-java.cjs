const { execFileSync } = require('node:child_process');
const { join } = require('node:path');
const versions = require('./redisson-versions.json');

module.exports = () => {
  for (const version of versions) {
    execFileSync(
      'mvn',
      ['-B', '-q', `-Dredisson.version=${version}`, 'compile', 'dependency:build-classpath'],
      {
        cwd: join(__dirname, '../../java'),
        stdio: 'inherit',
      },
    );
  }
};
