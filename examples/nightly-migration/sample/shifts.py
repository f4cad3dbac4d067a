from datetime import datetime


def shift():
    return "day" if 6 <= datetime.utcnow().hour < 18 else "night"
