import { closeSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { FILES } from '../layout';
import { rotateIfFull } from '../log-files';

const LINE = /^(\S+) \S+ (\S+) "(.*)" (\d+) (\d+) (\S+)$/;

/** The most lines to echo at a time. An engine spends more on logging a line than nginx spends on the request. */
const ECHO_AT_ONCE = 100;

export interface Access {
  address: string;
  method: string;
  spelling: string;
  status: number;
  bytes: number;
  /** "-" if the cache had no part in it. */
  cacheStatus: string;
}

interface Followed {
  descriptor: number;
  position: number;
}

/** Follows nginx's access log, the only record of the hits that nginx serves by itself. Also echoes and rotates it. */
export class AccessLog {
  private current = follow();
  /** nginx goes on writing to a rotated file until it has had our signal. */
  private rotated: Followed | undefined;
  private readonly buffer = Buffer.alloc(256 * 1024);

  constructor(private readonly onAccess: (access: Access) => void) {}

  catchUp(): void {
    const lines = [this.rotated, this.current].flatMap((file) => (file ? this.newLines(file) : []));
    for (const line of lines) {
      const [, address, method = '', spelling = '', status, bytes, cacheStatus = ''] = LINE.exec(line) ?? [];
      if (address === undefined) continue;
      this.onAccess({ address, method, spelling, status: Number(status), bytes: Number(bytes), cacheStatus });
    }
    const more = lines.splice(ECHO_AT_ONCE).length;
    if (more > 0) lines.push(`${more} more requests are in ${FILES.accessLog}`);
    if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);

    if (!rotateIfFull(FILES.accessLog)) return;
    if (this.rotated) closeSync(this.rotated.descriptor);
    const next = follow();
    this.rotated = this.current;
    this.current = next;
    const nginx = Number(readFileSync(FILES.nginxPid, 'utf8'));
    if (nginx > 0) process.kill(nginx, 'SIGUSR1');
  }

  private newLines(file: Followed): string[] {
    // The file has been truncated.
    if (fstatSync(file.descriptor).size < file.position) file.position = 0;
    let text = '';
    for (;;) {
      const length = readSync(file.descriptor, this.buffer, 0, this.buffer.length, file.position);
      const whole = this.buffer.subarray(0, length).lastIndexOf('\n') + 1;
      if (whole === 0) return text.split('\n').slice(0, -1);
      text += this.buffer.toString('latin1', 0, whole);
      file.position += whole;
    }
  }
}

function follow(): Followed {
  const descriptor = openSync(FILES.accessLog, 'a+');
  return { descriptor, position: fstatSync(descriptor).size };
}
