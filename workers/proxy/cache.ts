import { runCache } from '../../proxy/cache/service';
import { runService } from './service';

runService(runCache);
