from cron.scheduler_provider import CronScheduler


class Clock(CronScheduler):
    name = "clock"

    def start(self, stop_event, **options):
        pass


def register(ctx):
    ctx.register_cron_scheduler(Clock())
