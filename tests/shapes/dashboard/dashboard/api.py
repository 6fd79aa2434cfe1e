from fastapi import APIRouter

router = APIRouter()


@router.get("/where")
def where():
    return {"module": __name__}
